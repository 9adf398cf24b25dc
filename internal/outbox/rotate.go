package outbox

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/signer"
)

// maxOldSecrets bounds the signatures on one request.
const maxOldSecrets = 4

// Rotation is the body of rotate-secret.
type Rotation struct {
	Overlap string `json:"overlap,omitempty" doc:"How long the old secret signs too, such as \"24h\" or \"0s\"."`
	Secret  string `json:"secret,omitempty" doc:"Generated if left out."`
}

// Rotated is the answer of rotate-secret.
type Rotated struct {
	Secret    string `json:"secret"`
	PublicKey string `json:"public_key,omitempty"`
}

// RotateSecret gives an endpoint a new secret. No older one outlasts the
// overlap, so an overlap of zero ends them all.
func (o *Outbox) RotateSecret(ctx context.Context, ref Ref, in Rotation) (Rotated, error) {
	e, err := o.asOwner(ctx, ref, func(tx *store.Tx, e *store.Endpoint) error {
		overlap, err := in.overlapFor(e)
		if err != nil {
			return err
		}
		secret := cmp.Or(strings.TrimSpace(in.Secret), signer.NewSecret(e.Scheme))
		until := tx.Now.Add(overlap)
		old := slices.Insert(e.OldSecrets, 0, store.OldSecret{Secret: e.Secret, Until: until})
		e.Secret, e.OldSecrets, e.Rotated = secret, nil, true
		for _, s := range old {
			if s.Until.After(until) {
				s.Until = until
			}
			if s.Until.After(tx.Now) && s.Secret != secret && len(e.OldSecrets) < maxOldSecrets {
				e.OldSecrets = append(e.OldSecrets, s)
			}
		}
		if err := checkSendable(e); err != nil {
			return err
		}
		if err := o.verifying().spend(tx, ownerOf(e)); err != nil {
			return err
		}
		tx.SaveEndpoint(e)
		return nil
	})
	if err != nil {
		return Rotated{}, err
	}
	return Rotated{Secret: e.Secret, PublicKey: publicKey(e)}, nil
}

func (in Rotation) overlapFor(e *store.Endpoint) (time.Duration, error) {
	if in.Overlap == "" {
		if !e.Scheme.Rotates() {
			return 0, nil
		}
		return profiles[e.Profile].overlap, nil
	}
	overlap, err := parseWait("overlap", in.Overlap, 0)
	if overlap > 0 && !e.Scheme.Rotates() {
		return 0, wire.Invalidf("overlap: the %s scheme carries one signature, so two secrets cannot overlap; "+
			"leave it out", e.Scheme)
	}
	return overlap, err
}
