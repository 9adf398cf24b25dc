//go:build integration

package e2e_test

import (
	"strings"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/proxy"
)

func TestABackupAndALogOfTheReleaseRestore(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	key, file := "POSTERN_MASTER_KEY="+h.MasterKey, "POSTERN_AUDIT_LOG=audit.jsonl"
	s := h.Attach(w.SpawnRelease(h.LatestRelease, []string{key, file}, "serve"))
	s.Publish(`"id":"evt_erased"`)
	s.Publish(`"id":"evt_kept"`)
	if backup := w.SpawnRelease(h.LatestRelease, nil, "backup", "backup.db"); backup.Wait() != 0 {
		t.Fatal(backup.Stderr())
	}
	s.Post("/v1/erasures", `{"org":"acme","event_id":"evt_erased"}`).Want(200)
	s.Stop()
	s = w.Serve(key, file)
	s.Post("/v1/revocations", `{"org":"acme"}`).Want(201)
	s.Stop()
	if verified := wantRun(w, nil, "", 0, "audit verify audit.jsonl"); strings.Contains(verified.Stdout, "cleanly") {
		t.Errorf("the upgrade passes for a crash: %s", verified.Stdout)
	}

	env := []string{key, "POSTERN_DATA_DIR=restored"}
	wantRun(w, env, "", 0, "restore backup.db --audit audit.jsonl", "applied 1 erasure, 1 revocation,")
	s = w.Serve(env...)
	s.Get("/v1/events/evt_kept").Want(200)
	s.Get("/v1/events/evt_erased").Want(404)
	s.Send(shop.URL("/")).WantProblem(403, proxy.Revoked)
}
