package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/postern/postern/internal/ingress/svix"
)

// A request is tried importTries times, at waits that double up to longestImportWait.
const (
	importTries                        = 10
	firstImportWait, longestImportWait = 100 * time.Millisecond, time.Minute
)

func newSvixClient(from string) (*client, error) {
	from = strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(from), "/"), "/api/v1")
	if !isHTTPURL(from) {
		return nil, errors.New("--from: must be the http:// or https:// URL of a Svix server")
	}
	token := strings.TrimSpace(os.Getenv("SVIX_AUTH_TOKEN"))
	if token == "" {
		return nil, errors.New("SVIX_AUTH_TOKEN: is not set; give a token of that server")
	}
	settings, err := loadSettings()
	if err != nil {
		return nil, err
	}
	outward, err := newHTTPClient(settings, time.Minute, http.ProxyFromEnvironment)
	return &client{base: from, token: token, http: outward}, err
}

// rejection is an answer that says no to one thing. The import goes on with the rest.
type rejection struct {
	status int
	detail string
}

func (r rejection) Error() string { return r.detail }

func isMissing(err error) bool {
	rejected, _ := errors.AsType[rejection](err)
	return rejected.status == http.StatusNotFound
}

// ask is for either server, and waits out one that throttles or fails. Every request of an import is safe to repeat.
func ask[Out any](ctx context.Context, c *client, method, route string, in any) (out Out, err error) {
	var body []byte
	if in != nil {
		body, err = json.Marshal(in)
	}
	if err != nil {
		return out, err
	}
	for try, wait := 1, firstImportWait; ; try, wait = try+1, min(2*wait, longestImportWait) {
		answer, err := c.do(ctx, method, route, body)
		switch status := answer.status; {
		case err != nil:
		case status == http.StatusNoContent, status/100 == 2 && json.Unmarshal(answer.body, &out) == nil:
			return out, nil
		case status == http.StatusUnauthorized, status < http.StatusBadRequest:
			return out, fmt.Errorf("%s answered %d, and not as expected; check its URL and its token", c.base, status)
		case status != http.StatusTooManyRequests && status < http.StatusInternalServerError:
			return out, rejection{status, detailOf(answer)}
		default:
			err = fmt.Errorf("%s keeps answering %d", c.base, status)
		}
		if try == importTries || errors.Is(err, syscall.ECONNREFUSED) && !c.reached.Load() {
			return out, err
		}
		select {
		case <-time.After(min(max(wait, answer.retryAfter), longestImportWait)):
		case <-ctx.Done():
			return out, ctx.Err()
		}
	}
}

// detailOf reads an error of Postern's or of Svix's.
func detailOf(a answer) string {
	var plain struct{ Code, Detail string }
	var listed struct{ Detail []struct{ Msg string } }
	switch {
	case json.Unmarshal(a.body, &plain) == nil && plain.Detail != "":
		return plain.Code + ": " + plain.Detail
	case json.Unmarshal(a.body, &listed) == nil && len(listed.Detail) > 0:
		return listed.Detail[0].Msg
	}
	return fmt.Sprintf("the answer had status %d", a.status)
}

// eachOfSvix visits all of one of Svix's lists.
func eachOfSvix[Item any](ctx context.Context, c *client, visit func(Item) error, path string, query ...string) error {
	for iterator := ""; ; {
		page, err := ask[svix.List[Item]](ctx, c, http.MethodGet, route(path, append(query, "limit", "250", "iterator", iterator)...), nil)
		for _, item := range page.Data {
			if err == nil {
				err = visit(item)
			}
		}
		switch {
		case err != nil || page.Done:
			return err
		case page.Iterator == nil || *page.Iterator == iterator:
			return fmt.Errorf("a list of %s is not done, and has no next page", c.base)
		}
		iterator = *page.Iterator
	}
}
