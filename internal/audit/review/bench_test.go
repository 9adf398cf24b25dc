package review_test

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/audit/review"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

const benchLines, benchKey = 100_000, "a key for benchmarks"

// writeLog writes deliveries of so many tenants, each with an alias and two addresses.
func writeLog(b *testing.B, tenants int) audit.Input {
	b.Helper()
	path := filepath.Join(b.TempDir(), "audit.jsonl")
	log, err := audit.Open(audit.Config{Path: path, Key: benchKey, RotateSize: 1 << 30, Retention: time.Hour})
	h.Must(b, err)
	addrs := []netip.Addr{netip.MustParseAddr("203.0.113.7"), netip.MustParseAddr("2001:db8::7")}
	for n := range benchLines {
		log.Write(audit.Record{
			Time: time.Now().UTC(), Kind: "send", Org: fmt.Sprint("org_", n%tenants),
			Account: fmt.Sprint("account_", n%tenants), EventID: fmt.Sprintf("evt_%032x", n), Scheme: "https",
			Host: fmt.Sprintf("hooks.shop%d.postern-lab", n%tenants), Port: 443,
			CNAMEs: []string{"edge.cdn.postern-lab"}, Addresses: addrs, Address: addrs[0],
			Code: proxy.Delivered, Rule: "default", Status: 204, DurationMS: 12,
			PolicyDigest: "sha256:" + strings.Repeat("5e", 32),
		})
		if n%2000 == 0 {
			h.Must(b, log.Flush())
		}
	}
	h.Must(b, log.Close())
	return audit.Input{Paths: []string{path}}
}

func BenchmarkAudit(b *testing.B) {
	b.Run("1000Tenants", func(b *testing.B) { benchmarkCommands(b, 1000) })
	b.Run("NoTwoAlike", func(b *testing.B) { benchmarkCommands(b, benchLines) })
}

func benchmarkCommands(b *testing.B, tenants int) {
	in := writeLog(b, tenants)
	rules, err := policy.New(policy.Rules{
		HostRules:  policy.HostRules{DenyHosts: []string{"*.shop7.postern-lab"}},
		AllowCIDRs: []netip.Prefix{netip.MustParsePrefix("203.0.113.0/24"), netip.MustParsePrefix("2001:db8::/32")},
	})
	h.Must(b, err)
	measure := func(name string, isRight func() bool) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if !isRight() {
					b.Fatal("wrong result")
				}
			}
			b.ReportMetric(float64(b.N)*benchLines/b.Elapsed().Seconds(), "lines/s")
		})
	}
	measure("Verify", func() bool {
		result, err := audit.Verify(in, audit.Expectation{Key: benchKey})
		return err == nil && result.OK && result.Lines == benchLines
	})
	measure("Report", func() bool {
		summary, err := review.Summarize(in)
		return err == nil && len(summary.Destinations) == tenants
	})
	measure("Replay", func() bool {
		totals, err := review.Replay(in, rules, func(*review.Change) error { return nil })
		return err == nil && totals == review.Totals{Attempts: benchLines, Refused: int64(benchLines / tenants)}
	})
}
