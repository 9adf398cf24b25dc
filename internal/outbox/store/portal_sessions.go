package store

import (
	"time"

	"github.com/postern/postern/policy"
)

const (
	// portalSessionKept is how long after its link was made a session's row stays.
	portalSessionKept = 72 * time.Hour
	// maxPortalSessions is for each account of an organization.
	maxPortalSessions = 100
)

// PortalSession is a link to the portal, and once that is opened the session. Of their tokens it
// has only hashes.
type PortalSession struct {
	Seq int64
	ID  string
	policy.Tenant
	// Caller made the link, with a credential of which Credential is the description.
	Caller, Credential string
	Profile            string
	ReadOnly           bool
	TTL                time.Duration
	ReturnURL          string
	// SessionHash is empty until the link is opened.
	LinkHash, SessionHash string
	EndsAt                time.Time
}

// PortalSession returns the one with this id, or nil.
func (r *Reader) PortalSession(id string) *PortalSession {
	return first(rows(r, func(scan scanner) (*PortalSession, error) {
		var s PortalSession
		var ttl int64
		err := scan(&s.Seq, &s.ID, &s.Org, &s.Account, &s.Caller, &s.Profile, &s.ReadOnly, &ttl, &s.ReturnURL,
			&s.LinkHash, &s.SessionHash, at(&s.EndsAt), &s.Credential)
		s.TTL = time.Duration(ttl) * time.Microsecond
		return &s, err
	}, `SELECT seq, id, org, account, caller, profile, read_only <> 0, ttl, return_url, link_hash, session_hash,
		ends_at, credential FROM portal_sessions WHERE seq = ? AND id = ?`, seqOf(id), id))
}

// AddPortalLink gives s its id. If its tenant has too many, one goes: of those that have ended
// the first, or else the oldest.
func (tx *Tx) AddPortalLink(s *PortalSession) {
	kept := rows(&tx.Reader, column[int64], `SELECT seq FROM portal_sessions WHERE org = ? AND account = ?
		ORDER BY ends_at > ? DESC, seq DESC`, s.Org, s.Account, tx.Now.UnixMicro())
	if len(kept) >= maxPortalSessions {
		tx.exec(`DELETE FROM portal_sessions WHERE seq IN (...)`, kept[maxPortalSessions-1:])
	}
	s.Seq = tx.NextSeq()
	s.ID = newID("ps_", s.Seq)
	tx.exec(`INSERT INTO portal_sessions (seq, id, org, account, caller, profile, read_only, ttl, return_url,
		link_hash, session_hash, ends_at, credential) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, '', ?, ?)`,
		s.Seq, s.ID, s.Org, s.Account, s.Caller, s.Profile, flag(s.ReadOnly), s.TTL.Microseconds(), s.ReturnURL,
		s.LinkHash, s.EndsAt.UnixMicro(), s.Credential)
}

// SavePortalSession stores its SessionHash and its end.
func (tx *Tx) SavePortalSession(s *PortalSession) {
	tx.exec(`UPDATE portal_sessions SET session_hash = ?, ends_at = ? WHERE seq = ?`,
		s.SessionHash, s.EndsAt.UnixMicro(), s.Seq)
}

// EndPortalSessions ends a subject's sessions and links, by any replica's clock. An empty field of
// it matches all.
func (tx *Tx) EndPortalSessions(subject Subject) {
	where := conditionsOf(subject.Tenant)
	where.addUnlessEmpty("caller = ?", subject.Caller)
	where.add("ends_at > 0")
	tx.exec(`UPDATE portal_sessions SET ends_at = 0`+where.String(), where.args...)
}
