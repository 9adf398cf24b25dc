package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/postern/postern/internal/outbox/store/engine"
	"github.com/postern/postern/proxy"
)

// Queue names the waiting deliveries of one endpoint or, with no EndpointID, an account's direct
// deliveries to one host. Whatever holds one of them up, such as a rate limit, holds up the rest too.
type Queue struct {
	Org, Host, Account, EndpointID string
}

// Lane returns that in which the queue's deliveries wait for a slot.
func (q Queue) Lane() proxy.Lane { return proxy.Lane{Org: q.Org, Host: q.Host} }

// Compare gives the order of [Reader.QueuesFrom].
func (q Queue) Compare(other Queue) int {
	return cmp.Or(cmp.Compare(q.Org, other.Org), cmp.Compare(q.Host, other.Host),
		cmp.Compare(q.Account, other.Account), cmp.Compare(q.EndpointID, other.EndpointID))
}

// Next returns the least name of a queue that sorts after this one.
func (q Queue) Next() Queue {
	q.EndpointID = after(q.EndpointID)
	return q
}

// NextOrg returns the least name of a queue that sorts after all of this one's organization.
func (q Queue) NextOrg() Queue { return Queue{Org: after(q.Org)} }

// after relies on names having no control characters. PostgreSQL would refuse a NUL.
func after(name string) string { return name + "\x01" }

// Queue returns the one in which the delivery waits.
func (d *Delivery) Queue() Queue {
	if d.Origin == Direct { // Its EndpointID is only a label.
		return Queue{Org: d.Org, Host: d.Host, Account: d.Account}
	}
	return Queue{d.Org, d.Host, d.Account, d.EndpointID}
}

// Queue returns the one in which the endpoint's deliveries wait.
func (e *Endpoint) Queue() Queue { return Queue{e.Org, e.Host, e.Account, e.ID} }

// These spell the index deliveries_by_queue, which a planner uses only for the same words.
const (
	queueEndpoint = `(CASE WHEN origin = 'direct' THEN '' ELSE endpoint_id END)`
	queueColumns  = `org, host, account, ` + queueEndpoint
	inQueue       = ` WHERE org = ? AND host = ? AND account = ? AND ` + queueEndpoint + ` = ?`
)

func (q Queue) args() []any { return []any{q.Org, q.Host, q.Account, q.EndpointID} }

// rows names the queue without its host, which a claimed delivery may change.
func (q Queue) rows() engine.Queue {
	return engine.Queue{Name: q.Org + "\n" + q.Account + "\n" + q.EndpointID, Where: inQueue, Args: q.args()}
}

// Due is when a waiting delivery is due, and where it waits.
type Due struct {
	Queue
	At  time.Time
	Seq int64
}

const selectDue = `SELECT ` + queueColumns + `, due_at, seq FROM deliveries WHERE due_at IS NOT NULL`

func scanDue(scan scanner) (due Due, err error) {
	err = scan(&due.Org, &due.Host, &due.Account, &due.EndpointID, at(&due.At), &due.Seq)
	return due, err
}

// DueAfter lists the waiting deliveries that come after one, soonest first. The zero Due comes before all.
func (r *Reader) DueAfter(after Due, limit int) []Due {
	return rows(r, scanDue, selectDue+` AND (due_at, seq) > (?, ?) ORDER BY due_at, seq LIMIT ?`,
		after.At.UnixMicro(), after.Seq, limit)
}

// QueuesFrom lists some of the queues, in order and starting at from, each with its soonest delivery. It
// takes no longer for a long queue than for a short one. An empty list means that there are no more.
func (r *Reader) QueuesFrom(from Queue) []Due {
	// In one comparison of all four columns, SQLite would not seek by the last, which is an expression.
	found := rows(r, scanDue, selectDue+` AND org = ? AND host = ? AND account = ? AND `+queueEndpoint+` >= ?
		ORDER BY `+queueEndpoint+`, due_at LIMIT ?`, append(from.args(), Chunk)...)
	if len(found) < Chunk {
		found = append(found, rows(r, scanDue, selectDue+` AND (org, host, account) >= (?, ?, ?)
			ORDER BY `+queueColumns+`, due_at LIMIT ?`, from.Org, from.Host, after(from.Account), Chunk)...)
	}
	return slices.CompactFunc(found, func(a, b Due) bool { return a.Queue == b.Queue })
}

// NextPublisher returns the caller that published a queue's longest due delivery, if any is due.
func (r *Reader) NextPublisher(q Queue, now time.Time) (caller string, isDue bool) {
	found := rows(r, column[string], `SELECT caller FROM events WHERE seq = (SELECT event_seq FROM deliveries`+inQueue+
		` AND due_at <= ? ORDER BY due_at LIMIT 1)`, append(q.args(), now.UnixMicro())...)
	return first(found), len(found) > 0
}
