package store

import "time"

// micros is a time as stored: NULL if it is zero.
func micros(t time.Time) *int64 {
	if t.IsZero() {
		return nil
	}
	return new(t.UnixMicro())
}

// flag is a bool as stored.
func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

// instant scans what micros stored.
type instant time.Time

// Scan implements sql.Scanner.
func (i *instant) Scan(stored any) error {
	*i = instant{}
	if count, ok := stored.(int64); ok {
		*i = instant(time.UnixMicro(count).UTC())
	}
	return nil
}

func at(t *time.Time) *instant { return (*instant)(t) }
