package store

import (
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"github.com/postern/postern/internal/outbox/store/seal"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

// EndpointStatus says whether an endpoint gets events.
type EndpointStatus string

// The statuses of an endpoint.
const (
	EndpointPending  EndpointStatus = "pending"
	EndpointActive   EndpointStatus = "active"
	EndpointDisabled EndpointStatus = "disabled"
)

// Endpoint is a receiver that has subscribed to an organization's events.
type Endpoint struct {
	Seq          int64
	ID           string
	Org, Account string
	// UID, unless empty, is the application's own name for it within its organization.
	UID            string
	Status         EndpointStatus
	DisabledReason string
	// Version changes with everything but Health and Pace.
	Version   int64
	CreatedAt time.Time
	Health
	Pace Pace
	Spec
	// Unreadable is set if the Spec does not open. It is then empty, and is never stored.
	Unreadable bool

	// stored is its subscription in the database.
	stored Subscription
}

// Owner returns the organization, and the account that administers the endpoint.
func (e *Endpoint) Owner() policy.Tenant { return policy.Tenant{Org: e.Org, Account: e.Account} }

// UpdatedAt is when its Version last changed.
func (e *Endpoint) UpdatedAt() time.Time { return timeOf(e.Version) }

// Sender returns on whose behalf the endpoint's deliveries go.
func (e *Endpoint) Sender() proxy.Sender {
	return proxy.Sender{Org: e.Org, Account: e.Account, EndpointID: e.ID}
}

// Owns reports whether a delivery is this endpoint's, which may be nil. An id may be created
// again by anyone, and another owner inherits nothing.
func (e *Endpoint) Owns(d *Delivery) bool {
	return e != nil && d.Origin != Direct && e.ID == d.EndpointID && e.Owner() == d.Owner()
}

// Health is how an endpoint's attempts have gone.
type Health struct {
	ConsecutiveFailures                        int
	FailingSince, LastAttemptAt, LastSuccessAt time.Time
	// FailingNotice is the seq of the notice that tells, or soon will, that the endpoint only fails.
	FailingNotice int64
}

const (
	endpointColumns = `seq, id, org, account, status, disabled_reason, version, created_at,
		consecutive_failures, failing_since, last_attempt_at, last_success_at, failing_notice, uid, pace, sealed`
	selectEndpoints = `SELECT ` + endpointColumns + ` FROM endpoints`
)

func (r *Reader) scanEndpoint(scan scanner) (*Endpoint, error) {
	var e Endpoint
	var pace string
	var sealed []byte
	err := scan(&e.Seq, &e.ID, &e.Org, &e.Account, (*string)(&e.Status), &e.DisabledReason, &e.Version,
		at(&e.CreatedAt), &e.ConsecutiveFailures, at(&e.FailingSince), at(&e.LastAttemptAt), at(&e.LastSuccessAt),
		&e.FailingNotice, &e.UID, &pace, &sealed)
	if err != nil {
		return nil, err
	}
	if pace != "" { // One that is damaged starts afresh.
		r.unreadable(badRow{"endpoint", e.Org, e.ID}, json.Unmarshal([]byte(pace), &e.Pace))
	}
	e.Unreadable = r.unreadable(badRow{"endpoint", e.Org, e.ID}, seal.OpenJSON(r.store.sealer, e.ID, sealed, &e.Spec))
	e.stored = e.Subscription()
	return &e, nil
}

// Endpoint returns the endpoint with this id, or nil.
func (r *Reader) Endpoint(id string) *Endpoint {
	return first(rows(r, r.scanEndpoint, selectEndpoints+` WHERE id = ?`, id))
}

// EndpointByUID returns an organization's endpoint of that UID, or nil.
func (r *Reader) EndpointByUID(org, uid string) *Endpoint {
	return first(rows(r, r.scanEndpoint, selectEndpoints+` WHERE uid = ? AND uid <> '' AND org = ?`, uid, org))
}

// EndpointOf returns a delivery's endpoint, or nil if that is deleted.
func (r *Reader) EndpointOf(d *Delivery) *Endpoint {
	if e := r.Endpoint(d.EndpointID); e.Owns(d) {
		return e
	}
	return nil
}

// Endpoints lists endpoints. An empty field of of matches all.
func (r *Reader) Endpoints(of policy.Tenant, status EndpointStatus, page Page) []*Endpoint {
	where := conditionsOf(of)
	where.addUnlessEmpty("status = ?", string(status))
	order := "seq"
	if of != (policy.Tenant{}) {
		order = "seq + 0" // Sorting one tenant's few beats walking everyone's in order.
	}
	where.add(order+page.beyond(), page.start())
	return rows(r, r.scanEndpoint, selectEndpoints+where.String()+page.order(order),
		append(where.args, page.Limit)...)
}

// EnabledEndpoints counts the endpoints of an organization, or of an account,
// that are not disabled.
func (r *Reader) EnabledEndpoints(of policy.Tenant) int {
	where := conditionsOf(of)
	where.add("status IN ('pending', 'active')")
	return first(rows(r, column[int], `SELECT count(*) FROM endpoints`+where.String(), where.args...))
}

// AllEndpoints counts an organization's, in any status.
func (r *Reader) AllEndpoints(org string) int {
	return first(rows(r, column[int], `SELECT count(*) FROM endpoints WHERE org = ?`, org))
}

// LatestDisabledEndpoints lists an organization's newest 32 that are disabled, of which no quota limits the
// number. The caller must not change them.
func (tx *Tx) LatestDisabledEndpoints(org string) []*Endpoint {
	if _, known := tx.disabled[org]; !known {
		tx.disabled[org] = tx.Endpoints(policy.Tenant{Org: org}, EndpointDisabled, Page{Limit: 32})
		if slices.ContainsFunc(tx.disabled[org], func(e *Endpoint) bool { return e.Unreadable }) {
			tx.requireEveryKey()
		}
	}
	return tx.disabled[org]
}

// SaveEndpoint adds or replaces an endpoint.
func (tx *Tx) SaveEndpoint(e *Endpoint) {
	if e.Seq == 0 {
		e.Seq, e.CreatedAt = tx.NextSeq(), tx.Now
		tx.inUse[e.Org] = true
	} else if !reflect.DeepEqual(e.stored, e.Subscription()) {
		tx.keepSubscription(e)
	}
	e.Version, e.stored = tx.NextSeq(), e.Subscription()
	tx.endpointChanged(e)
	if e.Unreadable {
		tx.exec(`UPDATE endpoints SET status = ?, disabled_reason = ?, version = ? WHERE seq = ?`,
			string(e.Status), e.DisabledReason, e.Version, e.Seq)
		return
	}
	sealed, err := seal.JSON(tx.store.sealer, e.ID, e.Spec)
	tx.fail(err)
	tx.exec(`INSERT INTO endpoints (seq, id, org, account, status, disabled_reason, version, created_at,
		consecutive_failures, uid, sealed) VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0, ?, ?)
		ON CONFLICT (seq) DO UPDATE SET status = excluded.status, disabled_reason = excluded.disabled_reason,
			version = excluded.version, uid = excluded.uid, sealed = excluded.sealed`,
		e.Seq, e.ID, e.Org, e.Account, string(e.Status), e.DisabledReason, e.Version, e.CreatedAt.UnixMicro(), e.UID,
		sealed)
	tx.saveHealth(e)
	tx.saveKeys(e)
}

// SaveNotes stores an endpoint of which only the Notes have changed, and disturbs no attempt.
func (tx *Tx) SaveNotes(e *Endpoint) {
	sealed, err := seal.JSON(tx.store.sealer, e.ID, e.Spec)
	tx.fail(err)
	clear(tx.subscribers)
	clear(tx.disabled)
	tx.exec(`UPDATE endpoints SET sealed = ? WHERE seq = ?`, sealed, e.Seq)
}

func (tx *Tx) saveHealth(e *Endpoint) {
	tx.exec(`UPDATE endpoints SET consecutive_failures = ?, failing_since = ?, last_attempt_at = ?, last_success_at = ?,
		failing_notice = ? WHERE seq = ?`, e.ConsecutiveFailures, micros(e.FailingSince), micros(e.LastAttemptAt),
		micros(e.LastSuccessAt), e.FailingNotice, e.Seq)
}

// DeleteEndpoint removes an endpoint. Its deliveries stay.
func (tx *Tx) DeleteEndpoint(e *Endpoint) {
	tx.endpointChanged(e)
	tx.keepSubscription(e)
	tx.mayBeEmpty[e.Org] = true
	tx.exec(`DELETE FROM subscriptions WHERE endpoint_seq = ?`, e.Seq)
	tx.exec(`DELETE FROM endpoints WHERE seq = ?`, e.Seq)
}

func (tx *Tx) endpointChanged(e *Endpoint) {
	tx.changed = append(tx.changed, endpointCounter(e.ID))
	tx.news.Endpoints = append(tx.news.Endpoints, e.Queue())
	clear(tx.subscribers)
	clear(tx.disabled)
}

// SavePace stores an endpoint's Pace, and has the deliveries that are already claimed look at it again.
func (tx *Tx) SavePace(e *Endpoint) {
	tx.endpointChanged(e)
	tx.SaveLastStart(e)
}

// SaveLastStart stores a Pace of which only the LastStart has changed, and disturbs no attempt.
func (tx *Tx) SaveLastStart(e *Endpoint) {
	document, err := json.Marshal(e.Pace)
	tx.fail(err)
	tx.exec(`UPDATE endpoints SET pace = ? WHERE seq = ?`, string(document), e.Seq)
}
