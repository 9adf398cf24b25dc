package main

import (
	"strings"
	"testing"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/outbox/store"
)

func TestRekeyQuotesAnOrganizationThatCouldSteerATerminal(t *testing.T) {
	done := store.Rekeyed{Checked: 1, Unreadable: 1}
	done.UnreadableRows = append(done.UnreadableRows, store.UnreadableRow{Table: "events", ID: "evt_1", Org: "a\u202eb"})
	got := describeRekey(done, config.Postgres)
	if !strings.HasPrefix(got, "checked 1 value, ") || !strings.Contains(got, `of organization "a\u202eb"`) {
		t.Errorf("got %s", got)
	}
}
