package audit

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"strings"
)

// Both halves of a key are 32 bytes, so only a prefix keeps the public half
// from being used to sign.
const (
	privatePrefix = "audit_private_"
	publicPrefix  = "audit_public_"
)

// KeyPair signs and checks checkpoints.
type KeyPair struct {
	PrivateKey string `json:"private_key"`
	PublicKey  string `json:"public_key"`
}

// NewKeyPair returns a random pair.
func NewKeyPair() KeyPair {
	public, private, _ := ed25519.GenerateKey(rand.Reader) // This reader never fails.
	return KeyPair{privatePrefix + hex.EncodeToString(private.Seed()), publicPrefix + hex.EncodeToString(public)}
}

// ParsePrivateKey returns no key for no text. Its error does not quote the text.
func ParsePrivateKey(text string) (ed25519.PrivateKey, error) {
	if text == "" {
		return nil, nil
	}
	if seed, ok := decodeKey(text, privatePrefix); ok {
		return ed25519.NewKeyFromSeed(seed), nil
	}
	return nil, errors.New("must be the private key from postern audit keygen: " + privatePrefix + " and 64 hex digits")
}

// ParsePublicKey does not quote the text in its error, as it may be the private key.
func ParsePublicKey(text string) (ed25519.PublicKey, error) {
	if key, ok := decodeKey(text, publicPrefix); ok {
		return key, nil
	}
	return nil, errors.New("must be the public key from postern audit keygen: " + publicPrefix + " and 64 hex digits")
}

func decodeKey(text, prefix string) ([]byte, bool) {
	digits, prefixed := strings.CutPrefix(strings.ToLower(strings.TrimSpace(text)), prefix)
	key, err := hex.DecodeString(digits)
	return key, prefixed && err == nil && len(key) == ed25519.SeedSize
}
