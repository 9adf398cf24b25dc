// Package config reads Postern's settings from the environment.
package config

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

	"github.com/postern/postern/policy"
	"github.com/postern/postern/ratelimit"
)

// Settings has a field for each POSTERN_ variable. The example tag is shown
// with a bad value. A [Secret] also has a _FILE form.
//
// The tables of docs/settings.md are generated from these fields, so their comments
// are written for operators. A topic tag names the table of its field and of those
// that follow. After a change, run: go test ./internal/config -run TestTheManual -update
type Settings struct {
	// Listen is the address of the API and the console.
	Listen Listen `env:"LISTEN" envDefault:"127.0.0.1:8470" example:"127.0.0.1:8470" topic:"listeners"`
	// Token is the token that calls must show, in printable ASCII without spaces. It is required if other machines
	// can reach the API or the proxy, unless the policy has callers.
	Token Secret `env:"TOKEN" example:"$(openssl rand -hex 32)"`
	// MetricsListen is an address that serves only the health checks and the metrics, with no token.
	MetricsListen Listen `env:"METRICS_LISTEN" example:"0.0.0.0:9470"`
	// ProxyProtocolFrom lists the addresses or ranges of load balancers that send the PROXY protocol.
	ProxyProtocolFrom Prefixes `env:"PROXY_PROTOCOL_FROM" example:"10.0.8.0/24"`

	// ProxyListen is the address of the forward proxy.
	ProxyListen Listen `env:"PROXY_LISTEN" example:"127.0.0.1:8471" topic:"proxy"`
	// ProxyHeaders lists the headers that the proxy passes on with a webhook and with its answer.
	ProxyHeaders Words `env:"PROXY_HEADERS" example:"Authorization,X-Request-Id"`
	// ProxyConnect lets the proxy open tunnels.
	ProxyConnect Switch `env:"PROXY_CONNECT" envDefault:"false" example:"true"`
	// ProxyFetch lets the proxy pass on unsigned requests.
	ProxyFetch Switch `env:"PROXY_FETCH" envDefault:"false" example:"true"`
	// ProxyMaxTunnels limits the tunnels and fetches that are open at once. By default it is what fits in memory and
	// in the limit on open files.
	ProxyMaxTunnels Count `env:"PROXY_MAX_TUNNELS" example:"10000"`
	// ProxyTunnelIdle is the silence after which a tunnel or a fetch is ended.
	ProxyTunnelIdle Duration `env:"PROXY_TUNNEL_IDLE" envDefault:"1h" example:"1h"`

	// CaptureListen is the port of 127.0.0.1 at which captured traffic arrives.
	CaptureListen Listen `env:"CAPTURE_LISTEN" example:"127.0.0.1:8473"`

	// Timeout limits an attempt, from connecting to the last byte of the answer. It can be up to 2m.
	Timeout Duration `env:"TIMEOUT" envDefault:"8s" example:"8s" topic:"sending"`
	// Concurrency is how many webhooks this process sends at once, up to 4,096.
	Concurrency Count `env:"CONCURRENCY" envDefault:"3" example:"3"`
	// SlotWait is the longest that a send waits for its turn, up to 10m.
	SlotWait Duration `env:"SLOT_WAIT" envDefault:"10s" example:"10s"`
	// MaxBody is the largest body of a webhook, up to 16MiB.
	MaxBody Size `env:"MAX_BODY" envDefault:"1MiB" example:"1MiB"`

	// AccountRate limits how fast an account may send.
	AccountRate ratelimit.Rate `env:"ACCOUNT_RATE" envDefault:"20/s" example:"20/s"`
	// AccountBurst is how many an account may send at once before its rate applies.
	AccountBurst Count `env:"ACCOUNT_BURST" envDefault:"100" example:"100"`
	// OrgRate limits how fast an organization may send.
	OrgRate ratelimit.Rate `env:"ORG_RATE" envDefault:"50/s" example:"50/s"`
	// OrgBurst is how many an organization may send at once before its rate applies.
	OrgBurst Count `env:"ORG_BURST" envDefault:"250" example:"250"`
	// DispatchRate is the most stored deliveries that this process starts in any one period.
	DispatchRate ratelimit.Rate `env:"DISPATCH_RATE" envDefault:"off" example:"10/m" topic:"outbox"`

	// DNSServers lists name servers, each as ip or ip:port. By default they are those of /etc/resolv.conf, whose
	// changes are followed within 2 s.
	DNSServers Servers `env:"DNS_SERVERS" example:"10.0.0.2,10.0.0.3:5353" topic:"network"`
	// OwnDomains lists domains to refuse, with all names under them.
	OwnDomains Words `env:"OWN_DOMAINS" example:"example.com,example.org" topic:"policy"`
	// AllowCIDRs lists private addresses or ranges to allow.
	AllowCIDRs Prefixes `env:"ALLOW_CIDRS" example:"10.8.0.0/16,10.9.0.1"`
	// DenyCIDRs lists addresses or ranges to refuse.
	DenyCIDRs Prefixes `env:"DENY_CIDRS" example:"198.51.100.0/24"`
	// AllowPorts lists ports to allow besides 443.
	AllowPorts Ports `env:"ALLOW_PORTS" example:"8443,9443"`
	// DevOrigins lists origins for local work, such as http://localhost:3000, or http://localhost:* for any port.
	// They may be plain HTTP and private, and skip the host lists.
	DevOrigins Words `env:"DEV_ORIGINS" example:"http://localhost:3000"`
	// PolicyFile names the policy file.
	PolicyFile string `env:"POLICY_FILE" example:"/etc/postern/policy.yaml"`

	// KeysDir names a folder of signing secrets, one key to a file.
	KeysDir string `env:"KEYS_DIR" example:"/etc/postern/keys" topic:"sending"`
	// CAFile holds roots in PEM to trust besides the system's, for Redis too.
	CAFile string `env:"CA_FILE" example:"/etc/postern/ca.pem" topic:"network"`
	// ClientCertFile holds a certificate chain in PEM, for receivers that ask for one.
	ClientCertFile string `env:"CLIENT_CERT_FILE" example:"/etc/postern/client.pem"`
	// ClientKeyFile holds that certificate's key.
	ClientKeyFile string `env:"CLIENT_KEY_FILE" example:"/etc/postern/client.key"`
	// UpstreamProxy is the URL of a proxy of yours, through which everything leaves.
	UpstreamProxy Secret `env:"UPSTREAM_PROXY" example:"http://egress.internal:3128"`

	// AuditLog names a file for the log. It is "-" for standard output, and "-,FILE" for both.
	AuditLog string `env:"AUDIT_LOG" envDefault:"-" example:"/var/log/postern/audit.jsonl" topic:"audit"`
	// AuditKey makes each line's hash an HMAC. Use 32 random bytes in hex.
	AuditKey Secret `env:"AUDIT_KEY" example:"$(openssl rand -hex 32)"`
	// AuditSigningKey signs the log, so that others can check it without a secret.
	AuditSigningKey Secret `env:"AUDIT_SIGNING_KEY" example:"the private key of postern audit keygen"`
	// AuditRotateSize is the size at which a new file is begun.
	AuditRotateSize Size `env:"AUDIT_ROTATE_SIZE" envDefault:"64MiB" example:"64MiB"`
	// AuditRetention is how long old files are kept. By default it is 720h, or POSTERN_RETENTION if that is longer.
	AuditRetention Duration `env:"AUDIT_RETENTION" example:"2160h"`
	// Retention is how long events, deliveries and notices are kept.
	Retention Duration `env:"RETENTION" envDefault:"720h" example:"720h" topic:"outbox"`

	Callers
	PolicySource
	Outbox
	Inbox
	Portal

	// TokenFile is POSTERN_TOKEN_FILE, which a server reads again. It is empty if that is a pipe.
	TokenFile string `env:"-"`
	// Ignored names the POSTERN_ variables that are no setting.
	Ignored []string `env:"-"`
}

// LargestBody is the most that POSTERN_MAX_BODY may be.
const LargestBody = 16 << 20

// MaxConcurrency is the most that POSTERN_CONCURRENCY may be.
const MaxConcurrency = 4096

const (
	maxTimeout  = 2 * time.Minute
	maxSlotWait = 10 * time.Minute
)

// validate checks what no single value's syntax can.
func (s *Settings) validate() error {
	problems := []error{
		s.Callers.validate(), s.validateAudit(), s.Outbox.validate(), s.validateInbox(s.Database()),
		s.Portal.validate(s.Database()), s.PolicySource.validate(s.PolicyFile), checkToken(s.Token), s.validateCapture(),
	}
	check := func(ok bool, name, format string, args ...any) {
		if !ok {
			problems = append(problems, Invalid(name, fmt.Errorf(format, args...)))
		}
	}
	check(s.Listen.On(), "LISTEN", "cannot be off")
	check(time.Duration(s.Timeout) <= maxTimeout, "TIMEOUT", "must be at most %s", maxTimeout)
	check(time.Duration(s.SlotWait) <= maxSlotWait, "SLOT_WAIT", "must be at most %s", maxSlotWait)
	check(s.Concurrency <= MaxConcurrency, "CONCURRENCY", "must be at most %d", MaxConcurrency)
	check(s.MaxBody <= LargestBody, "MAX_BODY", "must be at most 16MiB")
	check(s.ProxyListen.On() || !bool(s.ProxyConnect), "PROXY_LISTEN", "is needed by POSTERN_PROXY_CONNECT")
	check(s.ProxyListen.On() || !bool(s.ProxyFetch), "PROXY_LISTEN", "is needed by POSTERN_PROXY_FETCH")
	check(s.ClientCertFile != "" || s.ClientKeyFile == "", "CLIENT_CERT_FILE", "is needed by POSTERN_CLIENT_KEY_FILE")
	check(s.ClientKeyFile != "" || s.ClientCertFile == "", "CLIENT_KEY_FILE", "is needed by POSTERN_CLIENT_CERT_FILE")
	if _, err := s.Upstream(); err != nil {
		problems = append(problems, err)
	}
	if s.KeysDir != "" {
		info, err := os.Stat(s.KeysDir)
		check(err == nil && info.IsDir(), "KEYS_DIR", "%s is not a folder", s.KeysDir)
	}
	for name, rules := range map[string]policy.Rules{
		"OWN_DOMAINS": {OwnDomains: s.OwnDomains}, "DEV_ORIGINS": {DevOrigins: s.DevOrigins},
		"ALLOW_CIDRS": {AllowCIDRs: s.AllowCIDRs}, "DENY_CIDRS": {DenyCIDRs: s.DenyCIDRs},
		"PROXY_PROTOCOL_FROM": {AllowCIDRs: s.ProxyProtocolFrom},
	} {
		if _, err := policy.New(rules); err != nil {
			check(false, name, "%w", WithoutField(err))
		}
	}
	return errors.Join(problems...)
}

// RequireLocalListeners is for when there is neither a token nor a caller.
func (s *Settings) RequireLocalListeners() error {
	name, listen := "LISTEN", s.Listen
	if listen.Local() {
		name, listen = "PROXY_LISTEN", s.ProxyListen
	}
	if !listen.On() || listen.Local() {
		return nil
	}
	return Invalid("TOKEN", fmt.Errorf("is required because %s%s is %s, which other machines can reach, "+
		"and the policy has no callers", prefix, name, listen))
}

// Rules returns the policy that the environment asks for.
func (s *Settings) Rules() policy.Rules {
	return policy.Rules{
		OwnDomains: s.OwnDomains, AllowCIDRs: s.AllowCIDRs, DenyCIDRs: s.DenyCIDRs,
		AllowPorts: s.AllowPorts, DevOrigins: s.DevOrigins,
	}
}

// Limits returns the buckets that the environment asks for.
func (s *Settings) Limits() ratelimit.Limits {
	return ratelimit.Limits{
		Org:     ratelimit.Limit{Rate: s.OrgRate, Burst: int(s.OrgBurst)},
		Account: ratelimit.Limit{Rate: s.AccountRate, Burst: int(s.AccountBurst)},
	}
}

// Listeners returns the TCP addresses that the settings fix, so that commands
// which do not listen still judge as the server does.
func (s *Settings) Listeners() []netip.AddrPort {
	var addrs []netip.AddrPort
	for _, listen := range []Listen{s.Listen, s.MetricsListen, s.ProxyListen, s.PortalListen} {
		if addr, err := netip.ParseAddrPort(listen.Address); err == nil {
			addrs = append(addrs, addr)
		}
	}
	return append(addrs, s.CaptureAddrs()...)
}
