package dispatch

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/signer"
)

const (
	// NotifyTimeout bounds one try to tell the application.
	NotifyTimeout = 5 * time.Second

	// failingAfter is how long an endpoint must have only failed before the application is told.
	failingAfter = 15 * time.Minute

	noticesAtOnce     = 16
	longestNoticeWait = 5 * time.Minute
)

// Notifiable is the application's POSTERN_NOTIFY_URL.
type Notifiable interface {
	Post(ctx context.Context, header http.Header, document []byte) (status int, answer []byte, err error)
}

func noticeOf(kind string, e *store.Endpoint) wire.Notice {
	return wire.Notice{Type: kind, Org: e.Org, Account: e.Account, EndpointID: e.ID, Host: e.Host}
}

// addNotice shares the commit of the change that it tells of, so that no crash can come between them. It
// returns the notice's seq, or 0 if nobody is to be told.
func (dp *Dispatcher) addNotice(tx *store.Tx, delay time.Duration, n wire.Notice) int64 {
	if dp.config.Notify == nil {
		return 0
	}
	n.ID, n.CreatedAt = wire.NewID("ntc_"), tx.Now.Add(delay)
	body, _ := json.Marshal(n) // Strings, numbers and the present time always encode.
	return tx.AddNotice(n.Org, n.EventID, delay, body)
}

// noteFailing follows each failure. The first stores a notice that is due later, unless it is withdrawn by then.
func (dp *Dispatcher) noteFailing(tx *store.Tx, e *store.Endpoint, attempt *store.Attempt) {
	if e.FailingNotice == 0 {
		n := noticeOf(wire.NoticeFailing, e)
		n.FailingSince, n.LastCode, n.LastStatus = new(e.FailingSince), attempt.Code, attempt.Status
		e.FailingNotice = dp.addNotice(tx, failingAfter, n)
	}
}

// withdrawFailing leaves FailingNotice set only if the application has been told, and so is to hear of the next success.
func withdrawFailing(tx *store.Tx, e *store.Endpoint) {
	if e.FailingNotice != 0 && tx.WithdrawNotice(e.FailingNotice, failingAfter) {
		e.FailingNotice = 0
	}
}

// withName adds the endpoint's name to a notice as it leaves, since that is stored only encrypted.
func withName(r *store.Reader, body []byte) []byte {
	var n wire.Notice
	if json.Unmarshal(body, &n) != nil || n.DeliveryID != "" && n.EventType == "" { // A direct delivery has no endpoint.
		return body
	}
	if e := r.Endpoint(n.EndpointID); e != nil && e.Org == n.Org && e.Account == n.Account {
		n.Name = e.Name
	}
	body, _ = json.Marshal(n) // It has just been decoded.
	return body
}

func (dp *Dispatcher) post(body []byte) error {
	header := http.Header{}
	if sign := dp.config.NoticeSigner; sign != nil {
		var n wire.Notice
		if err := json.Unmarshal(body, &n); err != nil {
			return err
		}
		if err := sign.Sign(header, signer.Message{ID: n.ID, Time: time.Now(), Body: body}); err != nil {
			return err
		}
	}
	status, _, err := dp.config.Notify.Post(dp.life, header, body)
	if err == nil && status/100 != 2 {
		return fmt.Errorf("it answered %d", status)
	}
	return err
}

// sendNotices tries each notice until it gets a 2xx, or outlives the retention period.
func (dp *Dispatcher) sendNotices() {
	for wait := time.Duration(0); dp.sleep(wait, dp.noticed); {
		due, next, err := dp.takeNotices()
		wait = next
		if err == nil && len(due) > 0 {
			wait, err = 0, dp.tell(due)
		}
		if err != nil {
			dp.warn("telling POSTERN_NOTIFY_URL", err)
			wait = time.Second
		}
	}
}

// takeNotices puts the due ones off before they are sent, which keeps other
// replicas from sending them too. next is the wait until there is more to do.
func (dp *Dispatcher) takeNotices() (due []store.Notice, next time.Duration, err error) {
	err = dp.store.Write(dp.life, store.Locks{Other: "notices"}, func(tx *store.Tx) error {
		due, next = nil, 10*time.Second // Another replica may have left one behind.
		for _, n := range tx.Notices(noticesAtOnce) {
			if n.DueAt.After(tx.Now) {
				next = min(next, n.DueAt.Sub(tx.Now))
				break
			}
			n.DueAt, n.Tries = tx.Now.Add(NotifyTimeout+time.Second), n.Tries+1
			tx.SaveNotice(n)
			n.Body = withName(&tx.Reader, n.Body)
			due = append(due, n)
		}
		return nil
	})
	return due, next, err
}

func (dp *Dispatcher) tell(due []store.Notice) (failure error) {
	failures := make([]error, len(due))
	var posts sync.WaitGroup
	for i, n := range due {
		posts.Go(func() { failures[i] = dp.post(n.Body) })
	}
	posts.Wait()

	err := dp.store.Write(context.WithoutCancel(dp.life), store.Locks{Other: "notices"}, func(tx *store.Tx) error {
		for i, n := range due {
			if failures[i] == nil {
				tx.DeleteNotice(n)
				continue
			}
			failure, n.DueAt = failures[i], tx.Now.Add(min(time.Second<<min(n.Tries-1, 10), longestNoticeWait))
			tx.SaveNotice(n)
		}
		return nil
	})
	return cmp.Or(err, failure)
}
