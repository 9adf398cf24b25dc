package e2e_test

import (
	"maps"
	"slices"
	"testing"

	h "github.com/postern/postern/internal/testenv"
)

// databases gives the settings of a new, empty database of each kind. The
// integration tag adds PostgreSQL.
var databases = map[string]func(t *testing.T) []string{"SQLite": func(*testing.T) []string { return nil }}

// serveFunc starts a server with further settings.
type serveFunc = func(env ...string) *h.Server

// onEachDatabase runs a test with a serve that always opens the same database.
func onEachDatabase(t *testing.T, test func(t *testing.T, w *h.World, serve serveFunc)) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(databases)) {
		t.Run(name, func(t *testing.T) {
			w, database := h.NewWorld(t), databases[name](t)
			test(t, w, func(env ...string) *h.Server { return w.Serve(slices.Concat(database, env)...) })
		})
	}
}
