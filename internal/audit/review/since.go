package review

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/postern/postern/internal/audit"
)

// maxChanges bounds [Since.Changes].
const maxChanges = 500_000

// Backup is what a copy of the database knows of itself. One from an earlier release knows only At.
type Backup struct {
	// At is a time before which every change is in the copy.
	At time.Time
	// Database and Starts are as on the line of its latest server's start, and Instance is that server's.
	Database  string
	Starts    int64
	Instance  string
	StartedAt time.Time
	// Shared is set if several servers may have used it at once.
	Shared bool
	// Crashed is the operator's word that a log which ends with no stop has lost nothing.
	Crashed bool
}

// PastChange is a line that a restore acts on.
type PastChange struct {
	Kind                 audit.Change
	At                   time.Time
	Org, Account, Caller string
	// Object is the endpoint or the revocation, or else the event that was erased.
	Object string
	// Fields are those that an edit or a rotation changed. Reason is why Postern disabled an endpoint by itself.
	Fields []string
	Reason string

	instance string
}

// Since is what the log says of the time after a backup.
type Since struct {
	// Changes are in the order in which they were made.
	Changes []PastChange
	// Chains are those that reach into that time. They are unknown for a log that was not verified.
	Chains []audit.Chain
	// Starts is the number of the database's latest start.
	Starts int64

	backup Backup
	// starts are by instance, and of any database.
	starts map[string][]start
	// losses has the instance and the time of each line that admits to a gap.
	losses []PastChange
}

// start is what a process says as it starts. It names no database if it has none, or could not write to that.
type start struct {
	at       time.Time
	database string
	number   int64
}

// ErrGap means that the log may lack a change, or hold a false one.
var ErrGap = errors.New("the audit log is not enough for a restore")

// ChangesSince reads the log once. It returns [ErrGap] unless that verifies, and covers the time since the backup.
func ChangesSince(in audit.Input, want audit.Expectation, backup Backup) (*Since, error) {
	s := newSince(backup)
	want.Partial = true
	result, err := audit.VerifyEach(in, want, s.add)
	if err != nil {
		return nil, err
	}
	if fault := result.Fault; fault != nil {
		return nil, fmt.Errorf("%w: it does not verify: %s: %s: %s", ErrGap, fault.Place, fault.Kind, fault.Detail)
	}
	started := s.keepOwn()
	chains := slices.DeleteFunc(result.Collected.Chains, func(c audit.Chain) bool {
		return !s.isOwn(c.Instance, c.From) && !s.isOwn(c.Instance, c.To)
	})
	if gap := s.findGap(chains, started); gap != "" {
		return nil, fmt.Errorf("%w: it does not cover the time since the backup, of %s: %s", ErrGap, stamp(backup.At), gap)
	}
	s.Chains = slices.DeleteFunc(chains, func(c audit.Chain) bool { return c.To.Before(backup.At) })
	return s, nil
}

// UncheckedChangesSince takes the lines on trust.
func UncheckedChangesSince(in audit.Input, backup Backup) (*Since, error) {
	s := newSince(backup)
	err := in.Records(s.add)
	s.keepOwn()
	return s, err
}

func newSince(backup Backup) *Since {
	return &Since{backup: backup, Starts: backup.Starts, starts: map[string][]start{}}
}

// keepOwn runs once every line is read, since lines may come in any order. It drops what servers of other databases
// did, and returns the numbers of this database's starts.
func (s *Since) keepOwn() (started map[int64]bool) {
	started = map[int64]bool{}
	for _, starts := range s.starts {
		slices.SortFunc(starts, func(a, b start) int { return a.at.Compare(b.at) })
		for _, start := range starts {
			if start.number > 0 && (s.backup.Database == "" || start.database == s.backup.Database) {
				started[start.number] = true
				s.Starts = max(s.Starts, start.number)
			}
		}
	}
	isAnothers := func(c PastChange) bool { return !s.isOwn(c.instance, c.At) }
	s.Changes, s.losses = slices.DeleteFunc(s.Changes, isAnothers), slices.DeleteFunc(s.losses, isAnothers)
	slices.SortStableFunc(s.Changes, func(a, b PastChange) int { return a.At.Compare(b.At) })
	return started
}

// isOwn reports whether an instance was serving the backup's database at a time, as far as the log can tell.
func (s *Since) isOwn(instance string, at time.Time) bool {
	backup := &s.backup
	if backup.Database == "" {
		return true
	}
	for _, start := range slices.Backward(s.starts[instance]) {
		if !start.at.After(at) {
			return start.database == "" || start.database == backup.Database
		}
	}
	// Its start is from before the log begins. SQLite has one server at a time, and the backup names that.
	return backup.Shared || instance == backup.Instance
}

func (s *Since) add(_ audit.Place, line *audit.Record) error {
	if line.Kind == audit.KindLog && line.Code == audit.Started {
		s.starts[line.Instance] = append(s.starts[line.Instance], start{line.Time, line.Object, line.Count})
	}
	// A duration is rounded down. A call that was under way at the backup may or may not be in it.
	if line.Ended().Add(time.Millisecond).Before(s.backup.At) {
		return nil
	}
	change := PastChange{
		At: line.Ended(), Org: line.Org, Account: line.Account, Caller: line.RevokedCaller, Object: line.Object,
		Fields: line.Changed, instance: line.Instance,
	}
	switch {
	case line.Code == audit.LinesLost:
		s.losses = append(s.losses, change)
	case line.Kind == audit.KindDisabling:
		change.Kind, change.Object, change.Reason = audit.Disabling, line.EndpointID, string(line.Code)
	case line.Kind == audit.KindCall && line.Code == audit.OK:
		change.Kind = line.Change()
	}
	switch change.Kind {
	case audit.NoChange:
		return nil
	case audit.Erasure:
		change.Object = line.EventID
	}
	if len(s.Changes) == maxChanges {
		return errors.New("the log has more than 500,000 changes since the backup; restore a later one")
	}
	s.Changes = append(s.Changes, change)
	return nil
}
