package store

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
)

// MasterKey encrypts secrets, headers and URLs at rest.
type MasterKey [32]byte

// sealer is AES-256-GCM under a key for each row. That binds a value to its
// row, and keeps any one key far from the limit on random nonces.
type sealer struct {
	master MasterKey
}

func (s sealer) cipher(row string) (cipher.AEAD, error) {
	key, err := hkdf.Expand(sha256.New, s.master[:], "postern row "+row, len(s.master))
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func seal[T any](s sealer, row string, value T) ([]byte, error) {
	plain, encodeErr := json.Marshal(value)
	aead, cipherErr := s.cipher(row)
	if err := errors.Join(encodeErr, cipherErr); err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, plain, nil), nil //nolint:gosec // This AEAD makes its own nonce.
}

func unseal[T any](s sealer, row string, sealed []byte, into *T) error {
	aead, err := s.cipher(row)
	if err != nil {
		return err
	}
	plain, err := aead.Open(nil, nil, sealed, nil)
	if err != nil {
		return fmt.Errorf("row %s does not open with the master key", row)
	}
	return json.Unmarshal(plain, into)
}
