//go:build linux

package soak_test

import (
	"strings"
	"time"

	h "github.com/postern/postern/internal/testenv"
)

const newMasterKey = "ICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj8="

func masterKeys(master, other string) []string {
	return []string{"POSTERN_MASTER_KEY=" + master, "POSTERN_OTHER_MASTER_KEYS=" + other}
}

// changeMasterKey follows the manual, with a crash for each of its two restarts, and kills the first rekey.
func (s *soak) changeMasterKey(crash func()) {
	s.keys = masterKeys(newMasterKey, h.MasterKey)
	crash()
	first := s.world.Spawn(s.keys, "rekey")
	s.stir(2 * phase)
	first.Kill()
	s.rekey("the other keys can go")
	s.keys = masterKeys(newMasterKey, "")
	crash()
}

// rekey must succeed and say this. Its work grows with the length of the run.
func (s *soak) rekey(want string) {
	began, process := time.Now(), s.world.Spawn(s.keys, "rekey")
	for !process.Exited() && time.Since(began) < *length {
		time.Sleep(phase)
	}
	if status := process.Wait(); status != 0 || !strings.Contains(process.Stdout(), want) {
		s.t.Fatalf("rekey ended with %d, or without %q: %s", status, want, process.Stdout())
	}
	s.t.Logf("rekey, in %s: %s", time.Since(began).Round(time.Second), process.Stdout())
}
