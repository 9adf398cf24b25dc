package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/wire"
)

const (
	// callTimeout is long, as a recovery answers only when it has walked its whole period.
	callTimeout    = 30 * time.Minute
	maxAnswerBytes = 256 << 20
	// maxIdleConnections keeps one for each of an import's workers.
	maxIdleConnections = 16
	callsTheServer     = "It calls the server at POSTERN_URL, with POSTERN_TOKEN if that is set."
)

// client calls a running server for a command.
type client struct {
	base, token string
	http        *http.Client
	// reached is set once the server has answered.
	reached atomic.Bool
}

func isHTTPURL(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && parsed.Host != "" && parsed.User == nil && (parsed.Scheme == "http" || parsed.Scheme == "https")
}

// newClient is for the Postern at POSTERN_URL. It takes no proxy from the environment, which may name that very server.
func newClient() (*client, error) {
	settings, err := loadSettings()
	if err != nil {
		return nil, err
	}
	if !isHTTPURL(settings.URL) {
		return nil, config.Invalid("URL", errors.New("is not an http:// or https:// URL"))
	}
	direct, err := newHTTPClient(settings, callTimeout, nil)
	return &client{base: strings.TrimRight(settings.URL, "/"), token: string(settings.Token), http: direct}, err
}

// newHTTPClient trusts POSTERN_CA_FILE too, and follows no redirect.
func newHTTPClient(
	settings *config.Settings, timeout time.Duration, proxy func(*http.Request) (*url.URL, error),
) (*http.Client, error) {
	roots, err := settings.RootCAs()
	if err != nil {
		return nil, err
	}
	return &http.Client{
		Timeout: timeout,
		Transport: &http.Transport{
			Proxy: proxy, DialContext: (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
			TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, MaxIdleConnsPerHost: maxIdleConnections,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

// route joins a path and a query of names and values, of which the empty are left out.
func route(path string, query ...string) string {
	values := url.Values{}
	for pair := range slices.Chunk(query, 2) {
		if value := strings.TrimSpace(pair[1]); value != "" {
			values.Set(pair[0], value)
		}
	}
	return strings.TrimSuffix(path+"?"+values.Encode(), "?")
}

func escaped(id string) string { return url.PathEscape(strings.TrimSpace(id)) }

type answer struct {
	status     int
	body       []byte
	retryAfter time.Duration
}

// do makes one request. Its error is a refusal.
func (c *client) do(ctx context.Context, method, route string, body []byte) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+route, bytes.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return answer{}, refusal{fmt.Errorf("cannot reach %s: %w", request.URL.Host, errors.Unwrap(err))}
	}
	defer response.Body.Close()
	c.reached.Store(true)
	body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return answer{}, refusal{fmt.Errorf("the answer of %s broke off: %w", request.URL.Host, err)}
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After")) // Without it, the caller chooses its own wait.
	return answer{response.StatusCode, body, time.Duration(seconds) * time.Second}, nil
}

// read returns the body of a successful answer of Postern's own API. Any other is a refusal.
func (c *client) read(ctx context.Context, method, route string, body []byte) ([]byte, error) {
	got, err := c.do(ctx, method, route, body)
	if err != nil {
		return nil, fmt.Errorf("%w; is Postern running at POSTERN_URL?", err)
	}
	problem := new(wire.Problem)
	switch {
	case got.status/100 == 2:
		return got.body, nil
	case json.Unmarshal(got.body, problem) == nil && problem.Code != "":
		problem.Detail = strings.ReplaceAll(problem.Detail, "?org=", "--org")
		return nil, refusal{fmt.Errorf("%s: %w", problem.Code, problem)}
	}
	return nil, refusal{fmt.Errorf("the answer, of status %d, is not Postern's; check POSTERN_URL", got.status)}
}

// call decodes what [client.read] returns.
func call[Out any](ctx context.Context, c *client, method, route string, body []byte) (out Out, err error) {
	text, err := c.read(ctx, method, route, body)
	if err == nil && json.Unmarshal(text, &out) != nil {
		err = refusal{errors.New("the answer is not Postern's; check POSTERN_URL")}
	}
	return out, err
}

func get[Out any](ctx context.Context, c *client, route string) (Out, error) {
	return call[Out](ctx, c, http.MethodGet, route, nil)
}

func isNotFound(err error) bool {
	problem, isProblem := errors.AsType[*wire.Problem](err)
	return isProblem && problem.Code == wire.NotFound
}

// eachItem visits all of a list, newest first.
func eachItem[Item any](ctx context.Context, c *client, visit func(Item) error, path string, query ...string) error {
	for cursor := new(""); cursor != nil; {
		list, err := get[wire.List[Item]](ctx, c, route(path, append(query, "limit", "1000", "cursor", *cursor)...))
		if err != nil {
			return err
		}
		for _, item := range list.Items {
			if err := visit(item); err != nil {
				return err
			}
		}
		cursor = list.NextCursor
	}
	return nil
}

// stampUnlessZero is for a time that a flag may have left unset.
func stampUnlessZero(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}
