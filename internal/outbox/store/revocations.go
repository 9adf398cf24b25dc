package store

import (
	"time"

	"github.com/postern/postern/policy"
)

// Subject is whom a revocation stops: a tenant, or else a caller.
type Subject struct {
	policy.Tenant
	Caller string
}

// storedOrg is "*" for a caller, since an empty one stands for every organization of an account.
func (s Subject) storedOrg() string {
	if s.Caller != "" {
		return "*"
	}
	return s.Org
}

// Revocation takes a subject's authority away. One that is lifted stays on
// record, because what was published during it is never recovered.
type Revocation struct {
	// Span begins at the revocation's own seq.
	Span
	ID string
	Subject
	CreatedAt time.Time
}

const selectRevocations = `SELECT seq, lifted_seq, id, org, account, caller, created_at FROM revocations`

func scanRevocation(scan scanner) (*Revocation, error) {
	var r Revocation
	err := scan(&r.From, &r.To, &r.ID, &r.Org, &r.Account, &r.Caller, at(&r.CreatedAt))
	if r.Caller != "" {
		r.Org = ""
	}
	return &r, err
}

func (r *Reader) revokedSubjects() map[Subject]bool {
	subjects := map[Subject]bool{}
	for _, revocation := range rows(r, scanRevocation, selectRevocations+` WHERE lifted_seq = 0`) {
		subjects[revocation.Subject] = true
	}
	return subjects
}

// CountRevocations counts those in force.
func (r *Reader) CountRevocations() int {
	return first(rows(r, column[int], `SELECT count(*) FROM revocations WHERE lifted_seq = 0`))
}

// Revocation returns the revocation in force with this id, or nil.
func (r *Reader) Revocation(id string) *Revocation {
	return first(rows(r, scanRevocation, selectRevocations+` WHERE seq = ? AND id = ? AND lifted_seq = 0`,
		seqOf(id), id))
}

// RevocationOf returns the revocation in force of exactly this subject, or nil.
func (r *Reader) RevocationOf(subject Subject) *Revocation {
	return first(rows(r, scanRevocation, selectRevocations+
		` WHERE org = ? AND account = ? AND caller = ? AND lifted_seq = 0`,
		subject.storedOrg(), subject.Account, subject.Caller))
}

// Revocations lists those in force. An empty field of of matches all.
func (r *Reader) Revocations(of policy.Tenant, page Page) []*Revocation {
	where := conditionsOf(of)
	where.add("lifted_seq = 0 AND seq < ?", page.start())
	return rows(r, scanRevocation, selectRevocations+where.String()+` ORDER BY seq DESC LIMIT ?`,
		append(where.args, page.Limit)...)
}

// concerning matches a sender's organization, its account, and the pair.
const concerning = ` WHERE org IN (?, '') AND account IN (?, '') AND caller = ''`

// Revoked reports whether any revocation in force concerns a sender.
func (r *Reader) Revoked(sender policy.Tenant) bool {
	return len(rows(r, column[int64], `SELECT seq FROM revocations`+concerning+` AND lifted_seq = 0`,
		sender.Org, sender.Account)) > 0
}

// Revoked is [Reader.Revoked], asked once for each sender.
func (tx *Tx) Revoked(sender policy.Tenant) bool {
	revoked, known := tx.revoked[sender]
	if !known {
		revoked = tx.Reader.Revoked(sender)
		tx.revoked[sender] = revoked
	}
	return revoked
}

// RevocationHistory lists all revocations that concern a sender, lifted or not.
func (r *Reader) RevocationHistory(sender policy.Tenant) []*Revocation {
	return rows(r, scanRevocation, selectRevocations+concerning, sender.Org, sender.Account)
}

// Revoke adds a revocation, and ends its subject's sessions of the portal.
func (tx *Tx) Revoke(subject Subject) *Revocation {
	seq := tx.NextSeq()
	r := &Revocation{Span: Span{From: seq}, ID: newID("rev_", seq), Subject: subject, CreatedAt: tx.Now}
	tx.revocationsChanged()
	tx.exec(`INSERT INTO revocations (seq, lifted_seq, id, org, account, caller, created_at)
		VALUES (?, 0, ?, ?, ?, ?, ?)`, seq, r.ID, r.storedOrg(), r.Account, r.Caller, r.CreatedAt.UnixMicro())
	tx.EndPortalSessions(subject)
	return r
}

// Reinstate adds a revocation that was made after this copy of the database, under the id by which
// its maker will lift it. It returns the subject's revocation in force, or nil if this one is here
// already and has been lifted.
func (tx *Tx) Reinstate(id string, subject Subject) *Revocation {
	seq := seqOf(id)
	inForce := tx.RevocationOf(subject)
	if inForce != nil || len(rows(&tx.Reader, column[int64], `SELECT seq FROM revocations WHERE seq = ?`, seq)) > 0 {
		return inForce
	}
	r := tx.Revoke(subject)
	tx.exec(`UPDATE revocations SET seq = ?, id = ?, created_at = ? WHERE seq = ?`,
		seq, id, timeOf(seq).UnixMicro(), r.From)
	r.From, r.ID, r.CreatedAt = seq, id, timeOf(seq)
	return r
}

// Lift ends a revocation.
func (tx *Tx) Lift(r *Revocation) {
	tx.revocationsChanged()
	tx.exec(`UPDATE revocations SET lifted_seq = ? WHERE seq = ?`, tx.NextSeq(), r.From)
}

func (tx *Tx) revocationsChanged() {
	tx.changed = append(tx.changed, revocationsCounter)
	clear(tx.revoked)
}
