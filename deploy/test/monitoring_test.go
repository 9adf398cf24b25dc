//go:build integration

package test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestAlerts(t *testing.T) {
	sh := shell{t: t, dir: "../monitoring"}
	sh.run("promtool", "check", "rules", "--lint-fatal", "alerts.yaml")
	sh.run("promtool", "test", "rules", "alerts_test.yaml")
	tests := read(t, "../monitoring/alerts_test.yaml")
	for _, alert := range regexp.MustCompile(`alert: (\w+\n)`).
		FindAllStringSubmatch(read(t, "../monitoring/alerts.yaml"), -1) {
		if !strings.Contains(tests, "alertname: "+alert[1]) {
			t.Errorf("no test for %s", alert[1])
		}
	}
}

func TestDashboardQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	must(t, json.Unmarshal([]byte(read(t, "../monitoring/dashboard.json")), &dashboard))
	if len(dashboard.Panels) == 0 {
		t.Fatal("no panels")
	}
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 {
			t.Errorf("%s has no query", panel.Title)
		}
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: q%d_%d, expr: %q}\n", i, j,
				strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	shell{t: t}.run("promtool", "check", "rules", write(t, filepath.Join(t.TempDir(), "rules.yaml"), rules))
}
