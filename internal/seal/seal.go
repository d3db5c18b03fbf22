// Package seal turns a value into text that only this server can read or make.
package seal

import (
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"

	"github.com/go-json-experiment/json"
	"golang.org/x/crypto/chacha20poly1305"
)

// One sealed value has one spelling, so that its hash can stand for it.
var encoding = base64.RawURLEncoding.Strict()

// Box seals with one key.
type Box struct{ aead cipher.AEAD }

// New takes a key of 32 bytes.
func New(key []byte) (*Box, error) {
	aead, err := chacha20poly1305.NewX(key) // its nonces are long enough for strangers to cause any number
	return &Box{aead}, err
}

// Seal returns value as text that is safe in a URL or a cookie, and different
// each time. Only the same purpose opens it.
func (b *Box) Seal(purpose string, value any) (string, error) {
	plain, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	nonce := make([]byte, b.aead.NonceSize())
	rand.Read(nonce)
	return encoding.EncodeToString(b.aead.Seal(nonce, nonce, plain, []byte(purpose))), nil
}

// Open fills in value, and reports whether text was sealed here for that purpose.
func (b *Box) Open(purpose, text string, value any) bool {
	sealed, err := encoding.DecodeString(text)
	size := b.aead.NonceSize()
	if err != nil || len(sealed) < size || encoding.EncodedLen(len(sealed)) != len(text) { // the decoder skips line breaks
		return false
	}
	plain, err := b.aead.Open(nil, sealed[:size], sealed[size:], []byte(purpose))
	return err == nil && json.Unmarshal(plain, value) == nil
}
