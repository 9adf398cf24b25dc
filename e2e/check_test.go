package e2e_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

var defaultPolicy = []string{"POSTERN_ALLOW_CIDRS=", "POSTERN_ALLOW_PORTS="}

func TestCheckGivesEveryURLItsVerdict(t *testing.T) {
	t.Parallel()
	cases := h.Lines[struct {
		URL, Verdict, Host, Why string
		Codes                   []proxy.Code
	}](t, readFile(t, "../policy/testdata/urls.jsonl"))
	args := []string{"check", "--json", "--offline", "--"}
	for _, c := range cases {
		args = append(args, c.URL)
	}
	w := h.NewWorld(t)
	result := w.Run(defaultPolicy, "", args...)
	verdicts := h.Lines[wire.Verdict](t, result.Stdout)
	if result.Status != 1 || len(verdicts) != len(cases) || len(w.DNS.Questions()) > 0 {
		t.Fatalf("%d verdicts for %d cases: %+v", len(verdicts), len(cases), result)
	}
	for i, c := range cases {
		got := verdicts[i]
		if c.Verdict == "allow" && (!got.Allowed || got.Host != c.Host || got.Code != "") ||
			c.Verdict == "deny" && (got.Allowed || !slices.Contains(c.Codes, got.Code)) {
			t.Errorf("%q (%s): %+v", c.URL, c.Why, got)
		}
	}
}

// The addresses only ever appear in the lab's DNS answers: check connects to nothing.
func TestCheckGivesEveryAddressItsVerdict(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	rows := strings.Split(strings.TrimSpace(readFile(t, "../policy/testdata/addresses.tsv")), "\n")[1:]
	var urls strings.Builder
	for i, row := range rows {
		host := strings.Repeat("a", i%50+1) + "." + strings.Repeat("b", i/50+1) + "." + lab.Domain
		w.DNS.Set(host, netip.MustParseAddr(strings.Fields(row)[0]))
		urls.WriteString(" https://" + host + "/in\r\n\r\n")
	}
	verdicts := h.Lines[wire.Verdict](t, w.Run(defaultPolicy, "\uFEFF"+urls.String(), "check", "--json", "-").Stdout)
	if len(verdicts) != len(rows) {
		t.Fatalf("%d verdicts for %d rows", len(verdicts), len(rows))
	}
	for i, row := range rows {
		if want := map[string]proxy.Code{
			"deny": policy.AddressDenied,
		}[strings.Fields(row)[1]]; verdicts[i].Code != want {
			t.Errorf("%s: %+v", row, verdicts[i])
		}
	}
}
