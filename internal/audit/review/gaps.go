package review

import (
	"fmt"
	"slices"
	"time"

	"github.com/postern/postern/internal/audit"
)

// findGap says why the chains may lack a change. It is empty if nothing shows that they do.
func (s *Since) findGap(chains []audit.Chain, started map[int64]bool) string {
	backup := &s.backup
	heads, followed := map[string]bool{}, map[string]bool{}
	for _, c := range chains {
		heads[c.Head], followed[c.Follows] = true, true
	}
	var reachesBack, hasItsServer bool
	for _, c := range chains {
		// A file that goes on under another host name shows as a chain that follows another's head.
		if c.From.After(backup.At) && c.FirstSeq > 1 && !heads[c.Follows] {
			return fmt.Sprintf("the lines of %q begin at %s, with seq %d; give the earlier ones too",
				c.Instance, stamp(c.From), c.FirstSeq)
		}
		isItsServer := backup.Instance != "" && c.Instance == backup.Instance
		hasItsServer = hasItsServer || isItsServer
		reachesBack = reachesBack || isItsServer || !c.From.After(backup.At)
	}
	switch {
	case backup.Database == "" && s.databases() > 1:
		return "it has the lines of several databases, and the backup does not say which is its own; give only that one's"
	// Of several replicas, the latest to start may have been gone long before the backup.
	case backup.Instance != "" && !hasItsServer && (!backup.Shared || len(started) == 0):
		return fmt.Sprintf("it has no line of %q, the latest server to start on this database before then", backup.Instance)
	case !reachesBack:
		return "it has no line from before then; give the earlier ones too"
	case len(s.losses) > 0:
		return "lines were lost while it could not be written"
	}
	for number := backup.Starts + 1; number < s.Starts; number++ {
		if !started[number] {
			return fmt.Sprintf("it has start number %d of this database, and lacks the lines of number %d", s.Starts, number)
		}
	}
	return s.findOpenEnd(chains, followed)
}

// findOpenEnd looks for a chain whose tail may be missing. followed has the heads from which another goes on.
func (s *Since) findOpenEnd(chains []audit.Chain, followed map[string]bool) string {
	backup := &s.backup
	latest := slices.MaxFunc(chains, func(a, b audit.Chain) int { return a.To.Compare(b.To) })
	switch {
	case latest.To.Before(backup.At) && !latest.Stopped:
		return fmt.Sprintf("it ends at %s, and not with a stop; if nothing has happened since the backup, "+
			"give --as-is in its place", stamp(latest.To))
	case latest.To.Before(backup.StartedAt):
		return fmt.Sprintf("it ends at %s, before the latest start that the backup knows of", stamp(latest.To))
	}
	for _, c := range chains {
		if !c.Stopped && !followed[c.Head] && !c.To.Before(backup.At) && !backup.Crashed {
			return fmt.Sprintf("the lines of %q end at %s, and not with a stop; give the later ones too or, if that "+
				"server crashed there, add --crashed", c.Instance, stamp(c.To))
		}
	}
	return ""
}

// databases counts those that the log's starts name.
func (s *Since) databases() int {
	named := map[string]bool{}
	for _, starts := range s.starts {
		for _, start := range starts {
			named[start.database] = true
		}
	}
	delete(named, "")
	return len(named)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
