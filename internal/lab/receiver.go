package lab

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// ReceiverConfig describes a receiver. Only CA is required.
type ReceiverConfig struct {
	CA *CA
	// Handler may read the body again. The default answers 204.
	Handler http.HandlerFunc
	// Listen is a loopback address. The default is any port of 127.0.0.1.
	Listen netip.AddrPort
	// HTTP2 offers HTTP/2 besides HTTP/1.1.
	HTTP2 bool
	// TLS may change the server's TLS configuration.
	TLS func(*tls.Config)
	// Forgetful keeps counts but no requests, for load.
	Forgetful bool
}

// Receiver is an HTTPS server that records what it gets.
type Receiver struct {
	// Addr is where it really listens.
	Addr netip.AddrPort
	// Host and Public are its name and address in a [Lab].
	Host   string
	Public netip.Addr

	config ReceiverConfig
	server *http.Server

	mu       sync.Mutex
	requests []Request
	counts   Counts
}

// Request is what a [Receiver] got.
type Request struct {
	At         time.Time
	Proto      string
	Host       string
	RequestURI string
	Header     http.Header
	Body       []byte
}

// Counts sum up the life of a [Receiver].
type Counts struct {
	Requests, Active, MostActive int
	Connections, Open            int
}

// StartReceiver returns a receiver that is listening.
func StartReceiver(config ReceiverConfig) (*Receiver, error) {
	listener, err := net.ListenTCP("tcp",
		net.TCPAddrFromAddrPort(cmp.Or(config.Listen, netip.MustParseAddrPort("127.0.0.1:0"))))
	if err != nil {
		return nil, err
	}
	if config.Handler == nil {
		config.Handler = Status(http.StatusNoContent)
	}
	r := &Receiver{Addr: netip.MustParseAddrPort(listener.Addr().String()), config: config}
	r.server = &http.Server{
		Handler: http.HandlerFunc(r.serve), ConnState: r.countConnection, TLSConfig: config.CA.ServerTLS(),
		Protocols: new(http.Protocols), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
	}
	r.server.Protocols.SetHTTP1(true)
	r.server.Protocols.SetHTTP2(config.HTTP2)
	if config.TLS != nil {
		config.TLS(r.server.TLSConfig)
	}
	go r.server.ServeTLS(listener, "", "") //nolint:errcheck // It ends only when Close is called.
	return r, nil
}

// URL returns the URL of a path at this receiver of a [Lab].
func (r *Receiver) URL(path string) string { return "https://" + r.Host + path }

// Requests lists the latest requests.
func (r *Receiver) Requests() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

// Counts returns the counts so far.
func (r *Receiver) Counts() Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts
}

// Close stops the receiver and cuts its connections.
func (r *Receiver) Close() error { return r.server.Close() }

func (r *Receiver) serve(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, request.Body, 32<<20))
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	request.Body = io.NopCloser(bytes.NewReader(body))

	r.mu.Lock()
	r.counts.Requests++
	r.counts.Active++
	r.counts.MostActive = max(r.counts.MostActive, r.counts.Active)
	if !r.config.Forgetful {
		r.requests = appendBounded(r.requests, Request{
			At: time.Now(), Proto: request.Proto, Host: request.Host, RequestURI: request.RequestURI,
			Header: request.Header, Body: body,
		})
	}
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.counts.Active--
	}()
	r.config.Handler(w, request)
}

func (r *Receiver) countConnection(_ net.Conn, state http.ConnState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch state {
	case http.StateNew:
		r.counts.Connections++
		r.counts.Open++
	case http.StateClosed, http.StateHijacked:
		r.counts.Open--
	default:
	}
}
