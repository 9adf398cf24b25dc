package pages

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

const (
	// answerCookie holds a ticket for the answer that the browser is on its way to.
	answerCookie = "postern_answer"
	// actionTime is above the longest attempt with its wait for a slot.
	actionTime = 3 * time.Minute
	// answerLife is how long an answer, and so a secret in it, can be shown.
	answerLife = time.Minute
	// answerParameter holds the ticket for a page with what was typed, which is shown for all of typedLife.
	answerParameter = "answer"
	typedLife       = 10 * time.Minute
	// A repeat looks this often for the answer to the first, which another replica may be making.
	answerPoll = 100 * time.Millisecond
)

// answer is a page, or else the way to one with a notice for it.
type answer struct {
	Location, Notice string
	Status           int
	RetryAfter       string
	Page             []byte
	// Lasts is set for a page that Back and a reload show again.
	Lasts bool
}

var markInPage = regexp.MustCompile(`name="once" value="\w+"`)

// Once carries a form out, unless any replica has been sent it before: a double click makes one change.
//
// act must end in [Visit.Show] or [Visit.Redirect], also when it fails. Its answer is stored, and each
// sending of the form is led to it: a page is shown at the address landing, and a notice at that of
// the redirect. [Visit.ShowsAnswer] shows it once, so a reload gives the plain page at that address.
// Only a page that has what was typed, and no secret, gets an address of its own and is shown again.
//
// A form without the mark of the template "once" is always carried out, and gets its page directly.
func (v *Visit) Once(landing string, act func()) error {
	ticket := rand.Text()
	isMarked := v.Form.Get("once") != ""
	if isMarked {
		// With its content, a form that was changed after Back is another form.
		ticket = fmt.Sprintf("%x", sha256.Sum256([]byte(v.Request.URL.RequestURI()+" "+v.Form.Encode())))
	}
	// A double click drops the first request, whose work the second needs.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(v.Context()), actionTime)
	defer cancel()
	isFirst, err := v.site.config.Outbox.BeginForm(ctx, v.key(ticket))
	if err != nil {
		return err
	}
	if !isFirst {
		return v.repeat(ticket, landing)
	}
	var a answer
	v.Request, v.held = v.Request.WithContext(ctx), &a
	act()
	v.held = nil
	if a.Page != nil {
		a.Location = landing
		_, isSecret := v.Data.(Secret)
		a.Lasts = !isSecret && v.Unsent() != nil && !v.hasCredential()
	}
	if at, err := url.Parse(landing); a.Lasts && err == nil {
		a.Location = Address(at.Path, at.Query(), answerParameter, ticket)
	}
	if a.Page != nil && !isMarked {
		v.send(a)
	} else {
		v.keep(ticket, a)
	}
	return nil
}

func (v *Visit) key(ticket string) outbox.FormKey {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q", v.Owner, ticket))
}

// keep stores an answer and leads to it. If that fails the answer is given directly, lest a secret be lost.
func (v *Visit) keep(ticket string, a answer) {
	encoded, _ := json.Marshal(a) // It always encodes.
	if v.site.config.Outbox.AnswerForm(v.Context(), v.key(ticket), encoded) != nil {
		v.send(a)
	} else {
		v.leadTo(ticket, a)
	}
}

func (v *Visit) leadTo(ticket string, a answer) {
	if !a.Lasts {
		v.SetCookie(answerCookie, ticket, answerLife)
	}
	v.send(answer{Location: a.Location})
}

// stored returns the zero answer while there is none.
func (v *Visit) stored(ticket string) (a answer, age time.Duration, err error) {
	encoded, age, err := v.site.config.Outbox.FormAnswer(v.Context(), v.key(ticket))
	if err == nil && encoded != nil {
		err = json.Unmarshal(encoded, &a)
	}
	return a, age, err
}

func (v *Visit) repeat(ticket, landing string) error {
	for {
		switch a, age, err := v.stored(ticket); {
		case err != nil:
			return err
		case a.Location != "" && age < answerLife:
			v.leadTo(ticket, a)
			return nil
		case a.Location != "":
			v.keep(rand.Text(), answer{
				Location: landing, Notice: "That form had been sent before, so nothing was done this time.",
			})
			return nil
		case age > actionTime:
			return wire.Problemf(wire.WrongState,
				"that form had been sent before, but its result is lost; see whether it took effect")
		}
		select {
		case <-time.After(answerPoll):
		case <-v.Context().Done():
			return v.Context().Err()
		}
	}
}

// ShowsAnswer reports whether it has answered a GET with the page that a form led to. If the form
// left a notice instead, it sets that.
func (v *Visit) ShowsAnswer() bool {
	if v.Request.Method != http.MethodGet || v.site.config.Outbox == nil {
		return false
	}
	if ticket := v.Query.Get(answerParameter); ticket != "" {
		return v.showsLasting(ticket)
	}
	cookie, err := v.Request.Cookie(answerCookie)
	if err != nil {
		return false
	}
	a, age, err := v.stored(cookie.Value)
	if err != nil || age >= answerLife {
		return false
	}
	// Another tab may be refreshing itself.
	if to, err := url.Parse(a.Location); err != nil || to.Path != v.Request.URL.Path {
		return false
	}
	v.SetCookie(answerCookie, "", -time.Second)
	v.Notice = a.Notice
	if a.Page != nil {
		v.send(a)
	}
	return a.Page != nil
}

// showsLasting gives the page a new mark each time, so that its form is not taken for a repeat after Back.
func (v *Visit) showsLasting(ticket string) bool {
	a, age, err := v.stored(ticket)
	if err != nil || !a.Lasts || age >= typedLife {
		return false
	}
	a.Page = markInPage.ReplaceAllLiteral(a.Page, []byte(`name="once" value="`+rand.Text()+`"`))
	v.send(a)
	return true
}
