package outbox

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/postern/postern/internal/outbox/dispatch"
	"github.com/postern/postern/internal/outbox/profile/expression"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

// longestAwait bounds the wait of [Outbox.AwaitDelivery], and slowestPoll the time between its reads.
const longestAwait, slowestPoll = 30 * time.Second, 100 * time.Millisecond

// viewRows shows deliveries, with what each of them waits for.
func viewRows(r *store.Reader, deliveries ...*store.Delivery) []wire.DeliveryRow {
	rows, heads, now := make([]wire.DeliveryRow, len(deliveries)), r.Heads(deliveries...), time.Now()
	paced := map[store.Queue]bool{}
	waitsForPace := func(d *store.Delivery) bool {
		if !d.Waiting() || d.DueAt.After(now) || d.Origin == store.Direct {
			return false
		}
		if _, known := paced[d.Queue()]; !known {
			e := r.EndpointOf(d)
			paced[d.Queue()] = e != nil && dispatch.Paced(e, now)
		}
		return paced[d.Queue()]
	}
	for i, d := range deliveries {
		row := wire.DeliveryRow{
			ID: d.ID, EventID: d.EventID, EventType: d.EventType, Org: d.Org, Account: d.Account,
			EndpointID: d.EndpointID, Host: d.Host, Status: wire.Status(d.Status), AttemptCount: d.AttemptCount,
			LastCode: d.LastCode, LastStatus: d.LastStatus, CreatedAt: d.CreatedAt,
			OrderingKey: d.OrderingKey, BlockedBy: d.BlockedBy(heads),
		}
		switch {
		case d.Status == store.Cancelled:
			row.Reason = string(d.CancelledFor)
		case row.BlockedBy != "":
			row.Reason = "order"
		case d.Parked == store.ForChallenge:
			row.Reason = "challenge"
		case waitsForPace(d):
			row.Reason = "pace"
		case d.Parked == store.NotParked:
			row.NextAttemptAt = orNull(d.DueAt)
		}
		rows[i] = row
	}
	return rows
}

func viewDelivery(r *store.Reader, d *store.Delivery, attempts []store.Attempt) wire.Delivery {
	view := wire.Delivery{DeliveryRow: viewRows(r, d)[0], Attempts: make([]wire.Attempt, len(attempts))}
	for i, a := range attempts {
		trigger := wire.Scheduled
		if a.Manual {
			trigger = wire.Manual
		}
		view.Attempts[i] = wire.Attempt{
			ID: a.ID, URL: a.URL, Trigger: trigger,
			EventID: d.EventID, Code: a.Code, Rule: a.Rule, Detail: a.Detail,
			StartedAt: a.StartedAt, DurationMS: a.DurationMS, Timing: wire.Timing(a.Timing),
			Host: a.Host, Port: a.Port, CNAMEs: a.CNAMEs, Addresses: wire.OrEmpty(a.Addresses), Address: a.Address,
			Status: a.Status, ResponseBody: a.ResponseBody, ResponseTruncated: a.ResponseTruncated,
			ResponseBinary: a.ResponseBinary, Location: a.Location, ResponseExpunged: a.Expunged,
		}
	}
	return view
}

// DeliveryQuery asks for a page of deliveries.
type DeliveryQuery struct {
	Query
	EndpointID, EventID, EventType, Status, Since, Until string
}

// Deliveries lists deliveries.
func (o *Outbox) Deliveries(ctx context.Context, query DeliveryQuery) (list wire.List[wire.DeliveryRow], err error) {
	page, err := query.page(ctx)
	if err != nil {
		return list, err
	}
	filter := store.Filter{
		Sender:  proxy.Sender{Org: query.Org, Account: query.Account, EndpointID: wire.EndpointID(query.EndpointID)},
		EventID: query.EventID, EventType: query.EventType,
	}
	filter.Status, err = parseStatus(query.Status, store.Statuses()...)
	if err != nil {
		return list, err
	}
	filter.Period, err = parsePeriod(query.Since, query.Until)
	if err != nil {
		return list, err
	}
	err = o.read(ctx, func(r *store.Reader) error {
		e := r.Endpoint(filter.EndpointID)
		filter.ByOwner = e != nil && filter.Org != "" && filter.Org != e.Org
		found := r.Deliveries(filter, page)
		rows := viewRows(r, found...)
		list = newList(found, page, func(d *store.Delivery) (int64, wire.DeliveryRow) {
			return d.Seq, rows[slices.Index(found, d)]
		})
		return nil
	})
	return list, err
}

func findDelivery(ctx context.Context, r *store.Reader, ref Ref) (*store.Delivery, []store.Attempt, error) {
	d, attempts := r.DeliveryWithAttempts(ref.id())
	if d == nil || !ref.admits(ctx, d.Org) {
		return nil, nil, notFound("delivery")
	}
	return d, attempts, nil
}

// Delivery returns one delivery.
func (o *Outbox) Delivery(ctx context.Context, ref Ref) (view wire.Delivery, err error) {
	err = o.read(ctx, func(r *store.Reader) error {
		d, attempts, err := findDelivery(ctx, r, ref)
		if err == nil {
			view = viewDelivery(r, d, attempts)
		}
		return err
	})
	return view, err
}

// AwaitDelivery is Delivery once that has ended or had its next attempt, or else once a wait such as "10s" is over.
func (o *Outbox) AwaitDelivery(ctx context.Context, ref Ref, wait string) (wire.Delivery, error) {
	patience, err := parseWait("wait", cmp.Or(wait, "0s"), 0)
	if err != nil || patience > longestAwait {
		return wire.Delivery{}, wire.BadField("wait", `must be one duration of at most %s, such as "10s"`, longestAwait)
	}
	d, err := o.Delivery(ctx, ref)
	attempts, deadline := d.AttemptCount, time.Now().Add(patience)
	// It polls, since any replica may make the attempt.
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, slowestPoll) {
		waits := d.Status == wire.Pending || d.Status == wire.Retrying
		if err != nil || !waits || d.AttemptCount > attempts || !time.Now().Before(deadline) || o.config.Stopping() {
			return d, err
		}
		select {
		case <-time.After(min(pause, time.Until(deadline))):
			d, err = o.Delivery(ctx, ref)
		case <-ctx.Done():
			return d, nil
		}
	}
}

// Payload returns the bytes that each attempt of a delivery sends.
func (o *Outbox) Payload(ctx context.Context, ref Ref) (body []byte, contentType string, err error) {
	var d *store.Delivery
	var event *store.Event
	err = o.read(ctx, func(r *store.Reader) (err error) {
		d, _, err = findDelivery(ctx, r, ref)
		if err == nil {
			event = r.EventAt(d.EventSeq)
		}
		return err
	})
	switch {
	case err != nil:
		return nil, "", err
	case event == nil:
		return nil, "", notFound("delivery")
	case event.Form == store.Expunged:
		return nil, "", errExpunged
	case d.Origin == store.Direct:
		contentType = d.Destination.ContentType
	case d.Unreadable: // Its transform is unknown.
		return nil, "", errUnreadableEvent
	}
	if event.Unreadable {
		return nil, "", errUnreadableEvent
	}
	body, err = o.dispatcher.Body(ctx, event, d.Shape())
	return body, cmp.Or(contentType, "application/json"), dispatch.ExpressionProblem(expression.Transform, err)
}
