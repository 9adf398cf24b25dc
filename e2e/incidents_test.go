//go:build integration

package e2e_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

// steps are the blocks of docs/incidents.md, which a test takes one after another.
type steps struct {
	w      *h.World
	s      *h.Server
	blocks []string
}

func (p *steps) next() string {
	block := p.blocks[0]
	p.blocks = p.blocks[1:]
	return strings.ReplaceAll(block, "http://127.0.0.1:8470", p.s.URL)
}

// run runs the next block with the server's environment, and returns what it prints.
func (p *steps) run(variables ...string) string {
	p.w.T.Helper()
	cmd := program(p.w, "sh", p.next())("")
	cmd.Env = slices.Concat(p.s.Settings(), cmd.Env, variables, []string{"ADMIN_TOKEN=root"})
	output, err := cmd.CombinedOutput()
	if err != nil {
		p.w.T.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

func (p *steps) want(output string, patterns ...string) {
	p.w.T.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			p.w.T.Errorf("want %s in:\n%s", pattern, output)
		}
	}
}

func TestTheStepsForIncidentsWork(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop, bad := w.Receiver("shop", lab.ReceiverConfig{}), w.Receiver("bad", lab.ReceiverConfig{})
	page := strings.ReplaceAll(readFile(t, "../docs/incidents.md"), "files.badhost.com", bad.Host)
	p := &steps{w: w, blocks: captures("(?ms)^```\\w+\n(.*?)^```$", page)}
	w.WriteFile("keys/acme", h.Secret)
	oldHash := h.TokenHash("leaked")
	p.s = servePolicy(w, strings.Replace(p.blocks[1], "NEW_HASH", oldHash, 1),
		"POSTERN_TOKEN=root", "POSTERN_KEYS_DIR=keys", "POSTERN_AUDIT_LOG=audit.jsonl")
	send := func(token string, to h.Receiver, fields ...string) h.Reply {
		return p.s.As(token).Send(to.URL("/"), fields...)
	}
	// A send waits for its first line, so all before it are written too.
	flushLog := func() { send("root", shop, `"org":"other"`).Want(200) }
	send("leaked", bad).Want(200)
	flushLog()

	made := strings.Fields(p.run())
	token, policyText := made[1], strings.Replace(p.next(), "NEW_HASH", made[3], 1)
	reload(w, p.s, policyText)
	send("leaked", shop).WantProblem(401, wire.Unauthorized)
	send(token, shop).Want(200)
	report := p.run("OLD_HASH=" + oldHash)
	p.want(report, `^billing +acme +- +bad.postern-lab +\d+ +1 `, `send delivered .*caller=127.0.0.1:`)
	if strings.Contains(report, shop.Host) {
		t.Errorf("another token's sends are in:\n%s", report)
	}
	revocation := captures(`"id":"([^"]+)"`, p.run())[0]
	send(token, shop).WantProblem(403, proxy.Revoked)
	p.run("REVOCATION=" + revocation)

	// accepts reports whether a receiver with each of the secrets would take the next webhook.
	accepts := func(secrets ...string) (verdicts []bool) {
		send(token, shop, `"secret"`, `"key":"acme"`).Want(200)
		got := last(shop.Requests())
		for _, secret := range secrets {
			verifier, err := standardwebhooks.NewWebhook(secret)
			h.Must(t, err)
			verdicts = append(verdicts, verifier.Verify(got.Body, got.Header) == nil)
		}
		return verdicts
	}
	p.run()
	newSecret := strings.Fields(readFile(t, w.Dir+"/keys/acme"))[0]
	if got := accepts(newSecret, h.Secret); newSecret == h.Secret || !got[0] || !got[1] {
		t.Errorf("during the overlap, the new and the old secret verify: %v", got)
	}
	flushLog()
	p.want(p.run(), `^1 line, `, `^billing +acme +- +shop.postern-lab +\d+ +1 `)
	p.run()
	if got := accepts(newSecret, h.Secret); !got[0] || got[1] {
		t.Errorf("after the overlap, the new and the old secret verify: %v", got)
	}

	reload(w, p.s, policyText+p.next())
	send(token, bad).WantProblem(403, policy.HostDenied)
	flushLog()
	if digests := captures(`(sha256:\w+)`, p.run()); len(digests) < 2 || digests[len(digests)-2] != last(digests) {
		t.Errorf("got the digests %v", digests)
	}
	p.want(p.run(), `^2 lines`, `^billing +acme +- +bad.postern-lab +\d+ +1 `, `^billing +acme +- +host_denied `)
	if len(p.blocks) > 0 {
		t.Errorf("not run: %q", p.blocks)
	}
}
