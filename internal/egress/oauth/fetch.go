package oauth

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/signer"
)

// Kind is that of an attempt which asks for a token. Its body may hold the client's secret.
const Kind = "token"

// Method is a way to show a client's secret. Token servers differ, and do not say which they take.
type Method string

const (
	// encodedBasic is that of RFC 6749, section 2.3.1. plainBasic leaves its URL encoding out, as curl does.
	encodedBasic Method = "basic"
	plainBasic   Method = "plain_basic"
	inForm       Method = "form"
)

// methods returns those that make different requests, with the one that last worked first.
func (c Client) methods(known Method) []Method {
	all := []Method{encodedBasic, plainBasic, inForm}
	if url.QueryEscape(c.ID+c.Secret) == c.ID+c.Secret {
		all = []Method{encodedBasic, inForm}
	}
	if i := slices.Index(all, known); i > 0 {
		all[0], all[i] = all[i], all[0]
	}
	return all
}

// search is how far a fetch has come. It outlasts one that a rate limit puts off, which could otherwise never get
// to its second method.
type search struct {
	left []Method
	// first is the first refusal. Later ones mostly say only that the secret was not where the server looks.
	first string
}

// transport asks for tokens through the pipeline.
type transport struct {
	pipeline Pipeline
	// like has what a token's request shares with the one that needs it.
	like proxy.Request
}

func (t *transport) fetch(ctx context.Context, client Client, known Method, s *search) (Token, *proxy.Attempt) {
	if len(s.left) == 0 {
		*s = search{left: client.methods(known)}
	}
	for {
		method := s.left[0]
		attempt := t.pipeline.Send(ctx, t.request(client, method))
		if attempt.Deferred() || attempt.Code == proxy.Revoked {
			return Token{}, &attempt
		}
		s.left = s.left[1:]
		token, refused := readAnswer(&attempt)
		if refused == nil {
			s.left, token.Method = nil, method
			return token, nil
		}
		detail := refused.detail
		switch {
		case s.first == "":
			s.first = detail
		case refused.isFinal && understood(attempt.Response.Status):
			detail = fmt.Sprintf("%s. With the secret sent another way, %s", s.first, detail)
		default:
			detail = s.first
		}
		// A 500 to the method that has worked is an outage, and no reason to show the secret in more places.
		isOutage := method == known && attempt.Response.Status == http.StatusInternalServerError
		if refused.isFinal || isOutage || len(s.left) == 0 {
			s.left = nil
			return Token{}, failure(&attempt, detail)
		}
	}
}

func (t *transport) request(client Client, method Method) proxy.Request {
	request := t.like
	request.Kind, request.URL, request.Signer = Kind, client.TokenURL, unsigned{}
	request.ContentType, request.Header = "application/x-www-form-urlencoded", http.Header{"Accept": {"application/json"}}
	form := url.Values{"grant_type": {"client_credentials"}}
	for name, value := range map[string]string{
		"scope": strings.Join(client.Scopes, " "), "audience": client.Audience, "resource": client.Resource,
	} {
		if value != "" {
			form.Set(name, value)
		}
	}
	basic := func(id, secret string) {
		request.Header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(id+":"+secret)))
	}
	switch method {
	case encodedBasic:
		basic(url.QueryEscape(client.ID), url.QueryEscape(client.Secret))
	case plainBasic:
		basic(client.ID, client.Secret)
	case inForm:
		form.Set("client_id", client.ID)
		form.Set("client_secret", client.Secret)
	}
	request.Body = []byte(form.Encode())
	return request
}

func failure(latest *proxy.Attempt, detail string) *proxy.Attempt {
	failed := &proxy.Attempt{Code: wire.OAuthFailed, RetryAfter: latest.RetryAfter, Detail: "oauth2.token_url: " + detail}
	if wire.IsRefusal(latest.Code) {
		failed.Rule = latest.Rule
	}
	return failed
}

// unsigned is for a token server, which knows the client by its secret.
type unsigned struct{}

func (unsigned) Check(signer.Message) error             { return nil }
func (unsigned) Sign(http.Header, signer.Message) error { return nil }
func (unsigned) Sets(string) bool                       { return false }
