package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/lab"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/signer"
)

var scenes = []struct {
	title string
	play  func(*Stage, context.Context) error
}{
	{"A delivery is signed, and the receiver verifies it", (*Stage).delivery},
	{"A name turns private between two attempts", (*Stage).rebinding},
	{"A redirect is not followed", (*Stage).redirect},
	{"An account's bucket runs dry", (*Stage).dryBucket},
	{"A receiver is down for a moment, and a retry gets through", (*Stage).retry},
	{"A fetch goes through the same checks, and leaves as HTTPS", (*Stage).download},
	{"A route adds a credential that the application never has, and refuses all else", (*Stage).route},
}

func (s *Stage) delivery(ctx context.Context) error {
	verifier, err := signer.New(signer.Standard, "", s.secret)
	if err != nil {
		return err
	}
	shop, err := s.lab.Host("shop", lab.ReceiverConfig{
		HTTP2: true, Handler: func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // The lab has it in memory.
			if _, err := verifier.Verify(r.Header, body, time.Now()); err != nil {
				http.Error(w, err.Error(), http.StatusUnauthorized)
				return
			}
			_, _ = io.WriteString(w, "signature verified")
		},
	})
	if err != nil {
		return err
	}
	attempt, err := s.send(ctx, shop, "", proxy.Delivered)
	if err == nil {
		s.say("   the receiver says: %s", attempt.ResponseBody)
	}
	return err
}

func (s *Stage) rebinding(ctx context.Context) error {
	turncoat, err := s.lab.Host("turncoat", lab.ReceiverConfig{})
	if err != nil {
		return err
	}
	if _, err := s.send(ctx, turncoat, "", proxy.Delivered); err != nil {
		return err
	}
	private := netip.MustParseAddr("10.0.0.5")
	s.lab.DNS.Set(turncoat.Host, private)
	s.say("   DNS now says %s, and the first connection is still warm", private)
	_, err = s.send(ctx, turncoat, "", policy.AddressDenied)
	return err
}

func (s *Stage) redirect(ctx context.Context) error {
	elsewhere, err := s.lab.Host("elsewhere", lab.ReceiverConfig{})
	if err != nil {
		return err
	}
	moved, err := s.lab.Host("moved", lab.ReceiverConfig{
		Handler: http.RedirectHandler(elsewhere.URL("/"), http.StatusTemporaryRedirect).ServeHTTP,
	})
	if err != nil {
		return err
	}
	if _, err := s.send(ctx, moved, "", proxy.RedirectRefused); err != nil {
		return err
	}
	s.say("   requests at the redirect's target: %d", elsewhere.Counts().Requests)
	return nil
}

func (s *Stage) dryBucket(ctx context.Context) error {
	inbox, err := s.lab.Host("inbox", lab.ReceiverConfig{})
	if err != nil {
		return err
	}
	for range accountBurst {
		if _, err := s.attempt(ctx, inbox, chattyAccount, proxy.Delivered); err != nil {
			return err
		}
	}
	s.say("   %d sends spend the burst; then:", inbox.Counts().Requests)
	_, err = s.send(ctx, inbox, chattyAccount, proxy.RateLimited)
	return err
}

func (s *Stage) retry(ctx context.Context) error {
	var requests atomic.Int32
	restarting, err := s.lab.Host("restarting",
		lab.ReceiverConfig{Handler: func(w http.ResponseWriter, _ *http.Request) {
			if requests.Add(1) <= 2 {
				http.Error(w, "back in a moment", http.StatusServiceUnavailable)
			}
		}})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	schedule := []string{"100ms", "200ms", "400ms"}
	d, err := post[wire.Delivery](ctx, s, "/v1/deliveries",
		wire.NewDelivery{Draft: s.draft(restarting.URL("/webhooks"), ""), RetrySchedule: schedule})
	if err != nil {
		return err
	}
	s.say("   stored, with retries after %s", wire.Join(schedule))
	for d.Status == wire.Pending || d.Status == wire.Retrying {
		time.Sleep(25 * time.Millisecond)
		d, err = call[wire.Delivery](ctx, s, http.MethodGet, "/v1/deliveries/"+d.ID, nil)
		if err != nil {
			return err
		}
	}
	for _, attempt := range d.Attempts {
		s.tell(attempt)
	}
	if d.Status != wire.Delivered {
		return fmt.Errorf("the delivery is %s", d.Status)
	}
	s.say("   delivered at attempt %d", d.AttemptCount)
	return nil
}

func (s *Stage) draft(url, account string) wire.Draft {
	return wire.Draft{
		Envelope: wire.Envelope{URL: url, Org: "acme", Account: account, Secret: s.secret},
		Payload:  []byte(`{"type":"order.paid","order":1042}`),
	}
}

// attempt posts to /v1/send, and fails unless the outcome is the one wanted.
func (s *Stage) attempt(ctx context.Context, to *lab.Receiver, account string, want proxy.Code) (wire.Attempt, error) {
	sent, err := post[wire.Sent](ctx, s, "/v1/send", s.draft(to.URL("/webhooks"), account))
	if problem, ok := errors.AsType[*wire.Problem](err); ok && problem.Attempt != nil {
		sent.Attempt, err = *problem.Attempt, nil
	}
	if err == nil && sent.Attempt.Code != want {
		err = fmt.Errorf("got %s, not %s: %s", sent.Attempt.Code, want, sent.Attempt.Detail)
	}
	return sent.Attempt, err
}

// send is attempt, told aloud.
func (s *Stage) send(ctx context.Context, to *lab.Receiver, account string, want proxy.Code) (wire.Attempt, error) {
	attempt, err := s.attempt(ctx, to, account, want)
	if err == nil {
		s.tell(attempt)
	}
	return attempt, err
}

func (s *Stage) tell(attempt wire.Attempt) {
	switch {
	case attempt.Status != 0:
		s.say("   %-17s %s at %s answered %d", attempt.Code, attempt.Host, attempt.Address, attempt.Status)
	default:
		s.say("   %-17s %s was not contacted (rule %s)", attempt.Code, attempt.Host, attempt.Rule)
	}
}
