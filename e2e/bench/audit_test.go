//go:build linux

package bench_test

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/audit/review"
	"github.com/postern/postern/internal/egress"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

const auditLines, auditKey = 100_000, "a key for benchmarks"

var auditSigningKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

// writeAuditLog writes deliveries of so many tenants, each with an alias and two addresses.
func writeAuditLog(b *testing.B, lines, tenants int) audit.Input {
	b.Helper()
	path := filepath.Join(b.TempDir(), "audit.jsonl")
	log, err := audit.Open(audit.Config{
		Path: path, Key: auditKey, SigningKey: auditSigningKey, RotateSize: 1 << 30, Retention: time.Hour,
	})
	h.Must(b, err)
	addrs := []netip.Addr{netip.MustParseAddr("203.0.113.7"), netip.MustParseAddr("2001:db8::7")}
	for n := range lines {
		log.Write(audit.Record{
			Time: time.Now().UTC(), Kind: "send", Org: fmt.Sprint("org_", n%tenants),
			Account: fmt.Sprint("account_", n%tenants), EventID: fmt.Sprintf("evt_%032x", n), Scheme: "https",
			Host: fmt.Sprintf("hooks.shop%d.postern-lab", n%tenants), Port: 443,
			CNAMEs: []string{"edge.cdn.postern-lab"}, Addresses: addrs, Address: addrs[0],
			Code: proxy.Delivered, Rule: "default", Status: 204, DurationMS: 12,
			Key: "billing-1", BodySHA256: fmt.Sprintf("%064x", n),
			PolicyDigest: "sha256:" + strings.Repeat("5e", 32),
		})
		if n%2000 == 0 {
			h.Must(b, log.Flush())
		}
	}
	h.Must(b, log.Close())
	return audit.Input{Paths: []string{path}}
}

// collectAuditLogs returns two replicas' lines by turns, with sorted keys, a collector's field, and some
// messages and repeats.
func collectAuditLogs(b *testing.B, first, second audit.Input) audit.Input {
	b.Helper()
	var logs [2][][]byte
	for i, in := range []audit.Input{first, second} {
		text, err := os.ReadFile(in.Paths[0])
		h.Must(b, err)
		logs[i] = slices.Collect(bytes.Lines(text))
	}
	var out bytes.Buffer
	for n := range max(len(logs[0]), len(logs[1])) {
		for _, lines := range logs {
			if n >= len(lines) {
				continue
			}
			fields := map[string]json.RawMessage{"stream": json.RawMessage(`"stdout"`)}
			h.Must(b, json.Unmarshal(lines[n], &fields))
			h.Must(b, json.NewEncoder(&out).Encode(fields))
			if n%100 == 0 {
				fmt.Fprintf(&out, "level=INFO msg=\"policy loaded\"\n%s", lines[n])
			}
		}
	}
	h.Must(b, os.WriteFile(first.Paths[0], out.Bytes(), 0o600))
	return first
}

func BenchmarkAudit(b *testing.B) {
	b.Run("1000Tenants", func(b *testing.B) {
		benchmarkAuditCommands(b, writeAuditLog(b, auditLines, 1000), 1000, false)
	})
	b.Run("NoTwoAlike", func(b *testing.B) {
		benchmarkAuditCommands(b, writeAuditLog(b, auditLines, auditLines), auditLines, false)
	})
	b.Run("Collected", func(b *testing.B) {
		benchmarkAuditCommands(b,
			collectAuditLogs(b, writeAuditLog(b, auditLines/2, 1000), writeAuditLog(b, auditLines/2, 1000)), 1000, true)
	})
}

// BenchmarkAuditMemory compares what verifying collected input holds at two lengths, both past
// the window in which repeats are recognized.
func BenchmarkAuditMemory(b *testing.B) {
	const shorter, longer = 1_050_000, 1_550_000
	for b.Loop() {
		reader, writer := io.Pipe()
		log, err := audit.Open(audit.Config{Path: "-", Stdout: writer})
		h.Must(b, err)
		held := map[int]float64{}
		go func() {
			for n := 1; n <= longer; n++ {
				log.Write(audit.Record{Kind: audit.KindCall, Code: audit.OK})
				for n%5000 == 0 && log.Flush() != nil {
					time.Sleep(time.Millisecond)
				}
				if n == shorter || n == longer {
					var stats runtime.MemStats
					runtime.GC()
					runtime.ReadMemStats(&stats)
					held[n] = float64(stats.HeapAlloc) / (1 << 20)
				}
			}
			_ = writer.CloseWithError(log.Close())
		}()
		result, err := audit.Verify(audit.Input{Paths: []string{"-"}, Stdin: reader}, audit.Expectation{Partial: true})
		if err != nil || !result.OK || result.Lines != longer {
			b.Fatalf("got %+v, %v", result, err)
		}
		b.ReportMetric(held[longer], "MiB")
		b.ReportMetric(held[longer]/held[shorter], "longer/shorter")
	}
}

func benchmarkAuditCommands(b *testing.B, in audit.Input, tenants int, partial bool) {
	rules, err := policy.New(policy.Rules{
		HostRules:  policy.HostRules{DenyHosts: []string{"*.shop7.postern-lab"}},
		AllowCIDRs: []netip.Prefix{netip.MustParsePrefix("203.0.113.0/24"), netip.MustParsePrefix("2001:db8::/32")},
	})
	h.Must(b, err)
	judge := func(past egress.Past) proxy.Attempt {
		return proxy.Judge(rules, past.URL, policy.Tenant{Org: past.Sender.Org, Account: past.Sender.Account}, past.Answer)
	}
	measure := func(name string, isRight func() bool) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if !isRight() {
					b.Fatal("wrong result")
				}
			}
			b.ReportMetric(float64(b.N)*auditLines/b.Elapsed().Seconds(), "lines/s")
		})
	}
	measure("Verify", func() bool {
		result, err := audit.Verify(in, audit.Expectation{
			Key: auditKey, PublicKeys: []ed25519.PublicKey{ed25519.PublicKey(auditSigningKey[ed25519.SeedSize:])},
			Partial: partial,
		})
		return err == nil && result.OK && result.Lines == auditLines+result.Signed.Checkpoints
	})
	measure("Report", func() bool {
		summary, err := review.Summarize(in)
		return err == nil && len(summary.Destinations) == tenants
	})
	measure("Replay", func() bool {
		totals, err := review.Replay(in, judge, func(*review.Change) error { return nil })
		return err == nil && totals == review.Totals{Attempts: auditLines, Refused: int64(auditLines / tenants)}
	})
}
