package proxy

import (
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/postern-mcp/postern/internal/wire"
)

// seal lets a client carry state that it can neither read nor change.
type seal struct{ aead cipher.AEAD }

func newSeal(key []byte) (seal, error) {
	aead, err := chacha20poly1305.NewX(key)
	return seal{aead}, err
}

// close seals contents, to be opened only under the same bindings.
func (s seal) close(contents wire.Object, bindings ...string) string {
	nonce := make([]byte, s.aead.NonceSize())
	rand.Read(nonce)
	return base64.RawURLEncoding.EncodeToString(s.aead.Seal(nonce, nonce, contents.Bytes(), bound(bindings)))
}

func (s seal) open(sealed string, bindings ...string) (wire.Object, bool) {
	data, err := base64.RawURLEncoding.Strict().DecodeString(sealed)
	if err != nil || len(data) < s.aead.NonceSize() {
		return nil, false
	}
	nonce, box := data[:s.aead.NonceSize()], data[s.aead.NonceSize():]
	contents, err := s.aead.Open(box[:0], nonce, box, bound(bindings))
	if err != nil {
		return nil, false
	}
	return wire.ParseObject(contents)
}

func bound(bindings []string) []byte {
	data := make([]byte, 0, 64)
	for _, binding := range bindings {
		data = append(binary.AppendUvarint(data, uint64(len(binding))), binding...)
	}
	return data
}
