//go:build integration

package e2e_test

import (
	"testing"

	h "github.com/postern/postern/internal/testenv"
)

func init() {
	databases["PostgreSQL"] = func(t *testing.T) []string {
		t.Helper()
		return h.StartPostgres(t).Settings(t)
	}
}

func settingsFor(url string) []string {
	return []string{"POSTERN_DATABASE_URL=" + url, "POSTERN_MASTER_KEY=" + h.MasterKey}
}
