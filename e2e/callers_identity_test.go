package e2e_test

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

// steadyCalls keeps a few callers busy, each of whose calls must succeed.
type steadyCalls struct {
	as atomic.Pointer[h.Server]
	// rounds is held for reading during each call.
	rounds sync.RWMutex
	made   atomic.Int64
}

func startSteadyCalls(t *testing.T, first *h.Server) *steadyCalls {
	calls := &steadyCalls{}
	calls.as.Store(first)
	var group sync.WaitGroup
	var stop atomic.Bool
	for range 4 {
		group.Go(func() {
			for i := 0; i < 50_000 && !stop.Load(); i++ {
				calls.rounds.RLock()
				got := calls.as.Load().Post("/v1/check", `{"url":"https://shop.postern-lab/","offline":true}`)
				calls.rounds.RUnlock()
				calls.made.Add(1)
				if got.Status != 200 && !stop.Load() && t.Context().Err() == nil {
					t.Errorf("a call failed: %d %s %v", got.Status, got.Body, got.Err)
					return
				}
				time.Sleep(2 * time.Millisecond)
			}
		})
	}
	t.Cleanup(func() { stop.Store(true); group.Wait() })
	return calls
}

// switchTo returns once no call of the earlier kind is under way, and some of the new have been made.
func (c *steadyCalls) switchTo(s *h.Server) {
	c.rounds.Lock()
	c.as.Store(s)
	enough := c.made.Load() + 20
	c.rounds.Unlock()
	h.Eventually(s.T, "calls go on", func() bool { return c.made.Load() > enough || s.T.Failed() })
}

func TestTokensChangeUnderLoad(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	var made struct {
		Token string
		Hash  string `json:"token_sha256"`
	}
	h.Must(t, json.Unmarshal([]byte(w.Run(nil, "", "token", "--json").Stdout), &made))
	withHashes := func(hashes ...string) string {
		return "callers:\n  app:\n    can: send\n    token_sha256:\n      - " + strings.Join(hashes, "\n      - ")
	}
	// As `echo old | sha256sum` prints it, and in capitals.
	old := strings.ToUpper(h.TokenHash("old\n")) + "  -"
	s := servePolicy(w, withHashes(old))
	calls := startSteadyCalls(t, s.As("old"))
	reload(w, s, withHashes(old, made.Hash))
	calls.switchTo(s.As(made.Token))
	reload(w, s, withHashes(made.Hash))
	calls.switchTo(s.As(made.Token))
	for _, token := range []string{"old", made.Hash, ""} {
		s.As(token).Get("/openapi.json").WantProblem(401, wire.Unauthorized)
	}
}

func TestCertificatesChangeUnderLoad(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	next, err := lab.NewCA()
	h.Must(t, err)
	both := w.CA.Pool()
	both.AppendCertsFromPEM(next.PEM())
	env := w.ListenerTLS(w.CA)
	s := servePolicy(w, `callers: {app: {can: send, certificates: ["spiffe://lab/ns/app/*"]}}`, env...)
	oldClient := s.OverTLS(both, h.ClientCertificate(t, w.CA, "spiffe://lab/ns/app/sa/1"))
	calls := startSteadyCalls(t, oldClient)
	kept := s.OverTLS(both, h.ClientCertificate(t, w.CA, "spiffe://lab/ns/app/sa/2"))
	kept.Get("/openapi.json").Want(200)

	w.ListenerTLS(next)
	w.WriteFile("clients.pem", string(w.CA.PEM())+string(next.PEM()))
	newCertificate := h.ClientCertificate(t, next, "spiffe://lab/ns/app/sa/1")
	h.Eventually(t, "the new files serve", func() bool {
		return s.OverTLS(next.Pool(), newCertificate).Get("/openapi.json").Status == 200
	})
	calls.switchTo(s.OverTLS(next.Pool(), newCertificate))

	w.ReplaceFile("clients.pem", string(next.PEM()))
	h.Eventually(t, "a connection under the old authority ends", func() bool {
		return kept.Get("/openapi.json").Status != 200
	})
	w.WriteFile("tls.key", "half")
	s.Await("TLS files not reloaded")
	calls.switchTo(s.OverTLS(next.Pool(), newCertificate))
	if got := w.Run([]string{env[0], env[1], "POSTERN_LISTEN=" + s.Listener("api")}, "",
		"healthcheck"); got.Status != 0 {
		t.Errorf("healthcheck: %+v", got)
	}
}

func TestWhichCredentialDecides(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	s := servePolicy(w, `callers:
  exact: {certificates: [API.lab.org, "cn = Exact"]}
  long: {certificates: ["spiffe://lab/ns/a/*"]}
  short: {certificates: ["spiffe://lab/*", "CN=*"]}
  rival: {certificates: [rival.lab.org]}
`+callerLine("token", "can: []"), append(w.ListenerTLS(w.CA), "POSTERN_LISTEN=0.0.0.0:"+h.FreePort(t))...)
	as := func(names ...string) *h.Server {
		caller := s.OverTLS(w.CA.Pool(), h.ClientCertificate(t, w.CA, names...))
		caller.URL = strings.NewReplacer("0.0.0.0", "127.0.0.1", "[::]", "127.0.0.1").Replace(caller.URL)
		return caller
	}
	meshed := as("CN=")
	meshed.Header.Set("X-Forwarded-Client-Cert", "URI=spiffe://lab/ns/a/1")
	for caller, want := range map[*h.Server]string{
		as("api.LAB.org", "spiffe://lab/ns/a/1"): "callers.exact.",
		as("CN=Exact"):                           "callers.exact.",
		as("spiffe://lab/ns/a/1"):                "callers.long.",
		as("spiffe://lab/ns/b/1"):                "callers.short.",
		as("CN=api.lab.org"):                     "callers.short.",
		as("api.lab.org", "rival.lab.org"):       "unauthorized",
		as("api.lab.org").As("token"):            "callers.token.",
		as("api.lab.org").As("wrong"):            "unauthorized",
		meshed:                                   "unauthorized",
	} {
		if got := caller.Get("/metrics"); !strings.Contains(got.Body, want) {
			t.Errorf("got %d %s %v, want %s", got.Status, got.Body, got.Err, want)
		}
	}

	// Callers alone guard this listener, so they cannot be taken away.
	reload(w, s, "{}")
	s.Await("policy not reloaded.*would let anyone call")
	meshed.Get("/metrics").Want(401)
}

func TestJWTs(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	issuer := w.StartIssuer()
	first, second := issuer.NewKey("first"), issuer.NewKey("second")
	issuer.Publish(first)
	s := servePolicy(w, `callers: {app: {can: send, jwt_subjects: ["system:serviceaccount:app:*"]}}`,
		"POSTERN_JWT_ISSUER="+issuer.Name())
	good := issuer.Claims("system:serviceaccount:app:web")
	calls := startSteadyCalls(t, s.As(issuer.Sign(first, good)))
	calls.switchTo(s.As(issuer.Sign(first, good)))
	issuer.Publish(first, second)
	calls.switchTo(s.As(issuer.Sign(second, good)))

	with := func(change func(*jwt.Claims)) string {
		claims := good
		change(&claims)
		return issuer.Sign(second, claims)
	}
	public, err := x509.MarshalPKIXPublicKey(second.Public().Key)
	h.Must(t, err)
	asHMAC := func(secret []byte) string {
		return issuer.Sign(jose.JSONWebKey{Key: secret, KeyID: "second", Algorithm: "HS256"}, good)
	}
	parts := strings.Split(issuer.Sign(second, good), ".")
	for token, want := range map[string]string{
		with(func(c *jwt.Claims) { c.Expiry = jwt.NewNumericDate(time.Now().Add(-time.Second)) }): "expired",
		with(func(c *jwt.Claims) { c.Expiry = nil }):                                              `"exp"`,
		with(func(c *jwt.Claims) { c.NotBefore = c.Expiry }):                                      "not valid yet",
		with(func(c *jwt.Claims) { c.Audience = jwt.Audience{"other"} }):                          "audience",
		with(func(c *jwt.Claims) { c.Issuer += "/other" }):                                        "issuer",
		with(func(c *jwt.Claims) { c.Subject = "system:serviceaccount:other:web" }):               "jwt_subjects",
		base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] +
			".": "not a JWT that is signed",
		asHMAC(public): "not a JWT that is signed",
		asHMAC(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})): "not a JWT that is signed",
		issuer.Sign(issuer.NewKey("second"), good):                                "no key",
	} {
		if got := s.As(token).Get("/openapi.json").
			WantProblem(401, wire.Unauthorized); !strings.Contains(got.Detail, want) {
			t.Errorf("got %q, want %s", got.Detail, want)
		}
	}

	began, before := time.Now(), issuer.Fetches.Load()
	for i := range 200 {
		s.As(issuer.Sign(issuer.NewKey(fmt.Sprint(i)), good)).Get("/openapi.json").Want(401)
	}
	if fetches, allowed := issuer.Fetches.Load()-before, 4+int64(time.Since(began)/(8*time.Second)); fetches > allowed {
		t.Errorf("200 unknown keys caused %d fetches", fetches)
	}
}

func TestAnIssuerThatIsDownLocksNobodyOut(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	issuer := w.StartIssuer()
	key := issuer.NewKey("1")
	issuer.Publish(key)
	s := servePolicy(w, `callers: {app: {jwt_subjects: ["*"]}}`, "POSTERN_JWT_ISSUER="+issuer.Name())
	s.As(issuer.Sign(key, issuer.Claims("a"))).Get("/openapi.json").Want(200)
	issuer.Down.Store(true)
	s.As(issuer.Sign(issuer.NewKey("2"), issuer.Claims("a"))).Get("/openapi.json").Want(401)
	s.Await("keys of POSTERN_JWT_ISSUER cannot be read")
	s.As(issuer.Sign(key, issuer.Claims("never seen"))).Get("/openapi.json").Want(200)
}

func TestAKeyThatLeavesTheFileStopsServing(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	issuer := w.StartIssuer()
	key := issuer.NewKey("1")
	issuer.Publish(key)
	env := []string{"POSTERN_JWT_ISSUER=" + issuer.Name(), "POSTERN_JWT_KEYS=" + w.WriteFile("jwks.json", "{}")}
	if got := w.Run(env, "", "serve"); got.Status != 2 || !strings.Contains(got.Stderr, "POSTERN_JWT_KEYS: has no") {
		t.Errorf("a start with no keys: %+v", got)
	}
	w.WriteFile("jwks.json", "\uFEFF"+string(issuer.Keys())+"\r\n")
	caller := servePolicy(w, `callers: {app: {jwt_subjects: [a]}}`, env...).As(issuer.Sign(key, issuer.Claims("a")))
	caller.Get("/openapi.json").Want(200)
	issuer.Publish(issuer.NewKey("2"))
	w.ReplaceFile("jwks.json", string(issuer.Keys()))
	h.Eventually(t, "the token that was verified is refused", func() bool {
		return caller.Get("/openapi.json").Status == 401
	})
}

func TestAMistakeInCallersKeepsTheOldPolicyAndEchoesNoSecret(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	const secret = "pst_HIDDEN4HIDDEN"
	good := "callers:\n" + callerLine("app", "can: send, certificates: [CN=app, app.svc], jwt_subjects: [app]")
	s := servePolicy(w, good, "POSTERN_TOKEN=root")
	for mistake, want := range map[string]string{
		"token_sha256: " + h.TokenHash("a")[1:]: "has 63 characters",
		"token_sha256: [" + secret + "]":        "never the token",
		"token_sha256: HIDDEN":                  "never the token",
		"token: " + secret:                      `unknown key "token"`,
		secret + ": x":                          "unknown key",
		"can: " + secret:                        "is not a right",
		"can: [send, pubish]":                   `"pubish" is not a right`,
		"orgs: ['a*b']":                         "has a \\* before its end",
		"orgs: a, b":                            "has a comma",
		"certificates: CN=a,O=Acme":             "whole subject",
		"token_sha256: *" + secret + "HIDDEN":   "unknown anchor",
		"certificates: DNS:App.svc":             "already that of",
		"orgs: []":                              "is empty",
		"mode: open":                            "neither enforce nor report",
		"token_sha256: " + h.TokenHash(""):      "empty token",
		"token_sha256: " + strings.ToUpper(h.TokenHash("app")): `already that of the caller "app"`,
		"certificates: cn=app":                                 `already that of the caller "app"`,
		"jwt_subjects: app":                                    `already that of the caller "app"`,
	} {
		path := w.WriteFile("new.yaml", good+"  other:\n    "+mistake)
		got := w.Run(nil, "", "policy", "--policy", path)
		if got.Status != 2 || !regexp.MustCompile("new.yaml:4: .*"+want).MatchString(got.Stderr) ||
			strings.Contains(got.Stderr, "HIDDEN") {
			t.Errorf("%s: %+v, want %s", mistake, got, want)
		}
		reload(w, s, readFile(t, path))
	}
	for _, mistake := range []string{
		"callers:\n" + callerLine("root", ""), "callers:\n" + callerLine("admin", ""),
	} {
		reload(w, s, mistake)
	}
	s.As("app").Get("/openapi.json").Want(200)
	if log := s.Stderr(); strings.Count(log, "policy loaded") != 1 || strings.Contains(log, "HIDDEN") {
		t.Errorf("the log:\n%s", log)
	}
}

func TestOnlyAnAdministratorOpensTheConsole(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	boss := "  boss: {can: admin, token_sha256: " + h.TokenHash("boss") + "}\n"
	app := callerLine("app", "can: [read, manage]")
	s := servePolicy(w, "callers:\n"+boss+app)
	s.Get("/ui/endpoints").Want(401)
	s.As("app").Get("/ui/endpoints").Want(403)
	s.As("boss").Get("/ui/endpoints").Want(200)

	s.Client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	s.Header = http.Header{"Origin": {s.URL}, "Content-Type": {"application/x-www-form-urlencoded"}}
	s.Post("/ui/sign-in", "token=app").Want(403)
	cookie, _, _ := strings.Cut(s.Post("/ui/sign-in", "token=boss").Want(303).Header.Get("Set-Cookie"), ";")
	s.Header = http.Header{"Cookie": {cookie}}
	s.Get("/ui/endpoints").Want(200)
	s.Get("/v1/endpoints").Want(401)
	reload(w, s, "callers:\n"+app)
	s.Get("/ui/endpoints").Want(401)
}
