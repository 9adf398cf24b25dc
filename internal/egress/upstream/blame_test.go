package upstream

import (
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"testing"

	"github.com/postern/postern/proxy"
)

var up, down = netip.MustParseAddrPort("203.0.113.1:443"), netip.MustParseAddrPort("203.0.113.2:443")

// through returns a Proxy whose answers all come from handler, which connects nowhere.
func through(t *testing.T, handler http.HandlerFunc) *Proxy {
	server := httptest.NewUnstartedServer(handler)
	server.Config.DisableGeneralOptionsHandler = true
	server.Start()
	t.Cleanup(server.Close)
	return New(&url.URL{Scheme: "http", Host: server.Listener.Addr().String()}, nil)
}

func wantBlame(t *testing.T, p *Proxy, addr netip.AddrPort, want error) {
	t.Helper()
	conn, err := p.Dial(t.Context(), addr)
	if err == nil {
		_ = conn.Close()
	}
	if !errors.Is(err, want) {
		t.Errorf("%s gave %v, want %v", addr, err, want)
	}
}

func TestA500IsTheReceiversOnlyIfTheProxyIsWell(t *testing.T) {
	for name, c := range map[string]struct {
		toProbe int
		header  http.Header
		want    error
	}{
		"well":                {http.StatusNotImplemented, nil, errTarget},
		"fails at everything": {http.StatusInternalServerError, nil, proxy.ErrUnavailable},
		"blames itself": {
			http.StatusOK, http.Header{"Proxy-Status": {"egress; error=proxy_internal_error"}}, proxy.ErrUnavailable,
		},
		"Squid blames itself": {
			http.StatusOK, http.Header{"X-Squid-Error": {"ERR_SOCKET_FAILURE 24"}}, proxy.ErrUnavailable,
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantBlame(t, through(t, func(w http.ResponseWriter, r *http.Request) {
				maps.Copy(w.Header(), c.header)
				w.WriteHeader(map[string]int{"CONNECT": 500, "OPTIONS": c.toProbe}[r.Method])
			}), down, c.want)
		})
	}
}

func TestABareErrorIsTheReceiversOnlyWhileOthersGetThrough(t *testing.T) {
	for _, status := range []int{http.StatusInternalServerError, http.StatusServiceUnavailable} {
		p := through(t, func(w http.ResponseWriter, r *http.Request) {
			if r.RequestURI != up.String() {
				w.WriteHeader(status)
			}
		})
		wantBlame(t, p, up, nil)
		wantBlame(t, p, down, proxy.ErrUnavailable)
		wantBlame(t, p, down, proxy.ErrUnavailable)
		wantBlame(t, p, up, nil)
		wantBlame(t, p, down, errTarget)
		wantBlame(t, p, down, proxy.ErrUnavailable)
	}
}
