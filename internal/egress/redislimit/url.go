package redislimit

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// defaultPatience is the longest that a send waits for Redis. Only those under
// way when an outage begins wait that long.
const defaultPatience = 250 * time.Millisecond

// errURL does not wrap the parser's error, which quotes the URL.
var errURL = errors.New("must be redis://[user:password@]host[:port][/database], the same with rediss:// for TLS, " +
	"or unix:///path; percent-encode any of / ? # % in the password")

var errTimeout = errors.New("has a timeout that is not a duration from 1ms to 1m, as in ?timeout=500ms")

// tuningOptions may stand in a URL that is shared with the application's client. They have no effect.
var tuningOptions = strings.Fields(`protocol auth_empty_password max_retries min_retry_backoff max_retry_backoff
	dial_timeout dialer_retries dialer_retry_timeout read_timeout write_timeout context_timeout_enabled
	read_buffer_size write_buffer_size disable_identity identity_suffix pool_fifo pool_size pool_timeout
	min_idle_conns max_idle_conns max_active_conns max_concurrent_dials pipeline_pool_size pipeline_min_idle_conns
	pipeline_read_buffer_size pipeline_write_buffer_size conn_max_idle_time idle_timeout conn_max_lifetime
	max_conn_age conn_max_lifetime_jitter conn_max_lifetime_reap_interval`)

// server is what a URL says.
type server struct {
	network, address           string
	user, password, clientName string
	database                   int
	// tls is nil for a plain connection.
	tls      *tls.Config
	patience time.Duration
}

func parseURL(text string, roots *x509.CertPool) (server, error) {
	at, err := url.Parse(text)
	// After a # in the password, the parser takes its start for the address.
	if err != nil || strings.Contains(text, "#") || !strings.Contains(text, "://") {
		return server{}, errURL
	}
	s := server{
		network: "tcp", address: net.JoinHostPort(cmp.Or(at.Hostname(), "localhost"), cmp.Or(at.Port(), "6379")),
		user: at.User.Username(), patience: defaultPatience,
	}
	s.password, _ = at.User.Password()
	database := strings.Trim(at.Path, "/")
	switch {
	case at.Scheme == "unix" && at.Path != "":
		s.network, s.address, database = "unix", at.Path, ""
	case at.Scheme == "rediss":
		s.tls = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	case at.Scheme != "redis":
		return server{}, errURL
	}
	query := at.Query()
	if s.database, err = strconv.Atoi(cmp.Or(query.Get("db"), database, "0")); err != nil || s.database < 0 {
		return server{}, errURL
	}
	for name := range query {
		if err := s.setOption(name, query.Get(name)); err != nil {
			return server{}, err
		}
	}
	return s, nil
}

func (s *server) setOption(name, value string) (err error) {
	switch {
	case name == "timeout":
		s.patience, err = time.ParseDuration(value)
		if err != nil || s.patience < time.Millisecond || s.patience > time.Minute {
			return errTimeout
		}
	case name == "client_name":
		s.clientName = value
	case name == "skip_verify" && s.tls != nil:
		if s.tls.InsecureSkipVerify, err = strconv.ParseBool(cmp.Or(value, "false")); err != nil {
			return errURL
		}
	case name != "db" && !slices.Contains(tuningOptions, name):
		return errURL
	}
	return nil
}
