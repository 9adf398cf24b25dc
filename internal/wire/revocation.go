package wire

import "time"

// NewRevocation suspends an organization or an account. With both, that account
// no longer administers that organization.
type NewRevocation struct {
	Org     Optional[string] `json:"org,omitzero"`
	Account Optional[string] `json:"account,omitzero"`
}

// Revocation is one that is in force.
type Revocation struct {
	ID        string    `json:"id"`
	Org       string    `json:"org,omitempty"`
	Account   string    `json:"account,omitempty"`
	CreatedAt time.Time `json:"created_at"`
}
