package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/postern/postern/internal/outbox/store"
)

// Compact drops the bytes of what was deleted. If that cannot be done now, it is done as soon as it can.
func (dp *Dispatcher) Compact(ctx context.Context) error {
	err := dp.store.Compact(ctx)
	if err != nil {
		dp.uncompacted.raise()
	}
	if errors.Is(err, store.ErrReaderInTheWay) {
		return nil
	}
	return err
}

// finishCompacting begins with what the run before this one may have left undone.
func (dp *Dispatcher) finishCompacting() {
	for {
		dp.warn("dropping erased bytes", dp.Compact(dp.life))
		select {
		case <-dp.uncompacted:
			dp.sleep(time.Second, nil)
		case <-dp.life.Done():
			return
		}
	}
}
