package store

import (
	"encoding/json"
	"time"
)

// Admission is when an endpoint's held deliveries are next to be given turns.
type Admission struct {
	EndpointID, Org string
	At              time.Time
}

// Admissions lists the soonest.
func (r *Reader) Admissions(limit int) []Admission {
	return rows(r, func(scan scanner) (a Admission, err error) {
		err = scan(&a.EndpointID, &a.Org, at(&a.At))
		return a, err
	}, `SELECT id, org, admit_at FROM endpoints WHERE admit_at IS NOT NULL ORDER BY admit_at LIMIT ?`, limit)
}

// SetAdmission takes the zero time for an endpoint that has no held deliveries.
func (tx *Tx) SetAdmission(e *Endpoint, at time.Time) {
	tx.exec(`UPDATE endpoints SET admit_at = ? WHERE seq = ?`, micros(at), e.Seq)
}

// AskAdmission goes with holding a delivery. An admission that is set already stays.
func (tx *Tx) AskAdmission(e *Endpoint) {
	tx.exec(`UPDATE endpoints SET admit_at = ? WHERE seq = ? AND admit_at IS NULL`, tx.Now.UnixMicro(), e.Seq)
}

// HeldForPace lists the oldest of an endpoint's held deliveries. It asks for a range of one id, so
// that no planner walks everyone's deliveries in the order of seq.
func (r *Reader) HeldForPace(e *Endpoint, limit int) []*Delivery {
	return rows(r, r.scanDelivery, selectDeliveries+`
		WHERE endpoint_id BETWEEN ? AND ? AND parked = 3 ORDER BY endpoint_id, seq LIMIT ?`, e.ID, e.ID, limit)
}

// SavePace stores an endpoint's Pace, of which only the turns have changed.
func (tx *Tx) SavePace(e *Endpoint) {
	document, err := json.Marshal(e.Pace)
	tx.fail(err)
	tx.exec(`UPDATE endpoints SET pace = ? WHERE seq = ?`, string(document), e.Seq)
}

// SaveSlowing is SavePace for a change that bears on deliveries already claimed.
func (tx *Tx) SaveSlowing(e *Endpoint) {
	tx.endpointsChanged()
	tx.SavePace(e)
}
