package watch

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/postern/postern/internal/testenv/simtime"
)

func TestAStartGivesUpOnAFileThatNeverSettles(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		begun, reads := time.Now(), 0
		_, _, err := Open(func() (int, error) {
			reads++
			return reads, nil
		}, filepath.Join(t.TempDir(), "policy.yaml"))
		if waited := time.Since(begun); !errors.Is(err, ErrBeingWritten) || waited != startPatience {
			t.Errorf("got %v after %s", err, waited)
		}
	})
}
