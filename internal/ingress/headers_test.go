package ingress

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/postern/postern/internal/lab"
	"github.com/postern/postern/internal/testenv/simtime"
)

// pipes is a listener in memory.
type pipes struct {
	conns chan net.Conn
}

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error   { close(p.conns); return nil }
func (p pipes) Addr() net.Addr { return &net.UnixAddr{} }

// serveWithin starts a server that reads each body, and returns how to connect to it.
func serveWithin(t *testing.T, in *Intake, secure bool) (dial func() net.Conn) {
	t.Helper()
	server := &http.Server{
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 15 * time.Second, MaxHeaderBytes: 32 << 10,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, _ = io.Copy(io.Discard, r.Body); secure != (r.TLS != nil && r.TLS.HandshakeComplete) {
				w.WriteHeader(http.StatusTeapot)
			}
		}),
	}
	raw := pipes{make(chan net.Conn)}
	socket, client := net.Listener(raw), func(conn net.Conn) net.Conn { return conn }
	if secure {
		ca, err := lab.NewCA()
		if err != nil {
			t.Fatal(err)
		}
		socket = tls.NewListener(raw, ca.ServerTLS())
		client = func(conn net.Conn) net.Conn {
			return tls.Client(conn, &tls.Config{RootCAs: ca.Pool(), ServerName: "api." + lab.Domain})
		}
	}
	go func() { _ = in.Serve(server, socket) }()
	t.Cleanup(func() { _ = server.Close() })
	return func() net.Conn {
		ours, theirs := net.Pipe()
		raw.conns <- theirs
		t.Cleanup(func() { _ = ours.Close() })
		return client(ours)
	}
}

// ask writes text, and returns a channel that gets the status of each answer.
func ask(conn net.Conn, text string) <-chan int {
	statuses := make(chan int, 4)
	go func() { _, _ = io.WriteString(conn, text) }()
	go func() {
		defer close(statuses)
		for from := bufio.NewReader(conn); ; {
			response, err := http.ReadResponse(from, nil)
			if err != nil {
				return
			}
			_, err = io.Copy(io.Discard, response.Body)
			if _ = response.Body.Close(); err != nil || response.ContentLength < 0 {
				return
			}
			statuses <- response.StatusCode
		}
	}()
	synctest.Wait()
	return statuses
}

func TestHeadersAreBoundedInTotal(t *testing.T) {
	const start, callers = "POST / HTTP/1.1\r\nHost: h\r\n", 400
	long := "X: " + strings.Repeat("x", 31<<10) + "\r\n"
	short := func(size int) string { return strings.Repeat("a:\n", size/3) }
	for name, c := range map[string]struct {
		text string
		// most is how many of them fit the budget.
		most   int
		secure bool
	}{
		"unfinished fields":          {text: start + short(31<<10), most: 10},
		"unfinished fields, in TLS":  {text: start + short(31<<10), most: 10, secure: true},
		"one unfinished field":       {text: start + long, most: 360},
		"finished, and no body":      {text: start + short(3<<10) + "Content-Length: 1\r\n\r\n", most: 70},
		"behind a request":           {text: start + "\r\n" + start + short(3<<10), most: 70},
		"behind a request and blank": {text: start + "\r\n\r\n\r\n" + start + short(31<<10), most: 10},
	} {
		t.Run(name, func(t *testing.T) {
			simtime.Test(t, func(t *testing.T) {
				in := NewIntake()
				dials := []func() net.Conn{serveWithin(t, in, c.secure), serveWithin(t, in, false)}
				kept, count := 0, min(callers, 2*c.most)
				for n := range count {
					statuses, refused := ask(dials[n%2](), c.text), false
					for len(statuses) > 0 {
						refused = <-statuses == http.StatusServiceUnavailable
					}
					if !refused {
						kept++
					}
				}
				if kept == 0 || kept > c.most {
					t.Errorf("%d of %d were kept", kept, count)
				}

				body := strings.Repeat("  \"a\": 1,\n", 2000)
				usual := fmt.Sprintf("%s%sAuthorization: %s\r\nContent-Length: %d\r\n\r\n%s", start,
					strings.Repeat("Field: value\r\n", 20), strings.Repeat("x", 2000), len(body), body)
				statuses := ask(dials[0](), usual+usual)
				if first, second := <-statuses, <-statuses; first != http.StatusOK || second != http.StatusOK {
					t.Errorf("usual requests got %d and %d meanwhile", first, second)
				}

				time.Sleep(time.Minute)
				if status := <-ask(dials[0](), start+long+"\r\n"); status != http.StatusOK {
					t.Errorf("a large header got %d afterwards", status)
				}
				if synctest.Wait(); !in.headers.TryAcquire(sharedHeaderBytes) {
					t.Error("some of the budget was never given back")
				}
			})
		})
	}
}

func TestAHeaderThatDoesNotFitIsNeverHandedOn(t *testing.T) {
	ours, theirs := net.Pipe()
	defer ours.Close()
	go func() {
		_, _ = io.WriteString(ours, "POST / HTTP/1.1\r\n"+strings.Repeat("a:\n", 1000))
		_, _ = io.Copy(io.Discard, ours)
	}()
	conn := &meteredConn{Conn: theirs, shared: semaphore.NewWeighted(0)}
	if n, err := conn.Read(make([]byte, bufferBytes)); n > 0 || err == nil {
		t.Errorf("the server was given %d bytes to parse: %v", n, err)
	}
}

func TestATrailerIsNotKeptWhileItsRequestWaits(t *testing.T) {
	for name, handle := range map[string]http.HandlerFunc{
		"in the handler": func(_ http.ResponseWriter, r *http.Request) {
			if body, err := io.ReadAll(r.Body); err != nil || string(body) != "{}" || len(r.Trailer) > 0 {
				t.Errorf("the handler got %q, %v and %v", body, r.Trailer, err)
			}
			<-r.Context().Done()
		},
		"for the caller to take a refusal": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusUnauthorized)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simtime.Test(t, func(t *testing.T) {
				socket, served := pipes{make(chan net.Conn)}, make(chan *meteredConn, 1)
				server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					conn, _ := r.Context().Value(connKey{}).(*meteredConn)
					served <- conn
					handle(w, r)
				})}
				go func() { _ = NewIntake().Serve(server, socket) }()
				defer server.Close()
				ours, theirs := net.Pipe()
				defer ours.Close()
				socket.conns <- theirs
				_, _ = io.WriteString(ours, "POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n"+
					"Trailer: A\r\n\r\n2\r\n{}\r\n0\r\nA: 1\r\nB: 2\r\n\r\n")
				synctest.Wait()
				if kept := (<-served).chunked.Trailer; len(kept) > 0 {
					t.Errorf("%v was kept", kept)
				}
			})
		})
	}
}
