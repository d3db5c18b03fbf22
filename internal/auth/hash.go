package auth

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/crypto/argon2"
)

// OWASP's parameters for argon2id: 19 MiB, two passes, one lane.
const (
	hashKiB    = 19 << 10
	hashPasses = 2
	hashBytes  = 32
)

var hashPrefix = fmt.Sprintf("$argon2id$v=%d$m=%d,t=%d,p=1$", argon2.Version, hashKiB, hashPasses)

// hashPassword returns a salted hash in the PHC string format.
func hashPassword(password string) string {
	salt := make([]byte, 16)
	rand.Read(salt)
	return hashWithSalt(password, salt)
}

func hashWithSalt(password string, salt []byte) string {
	key := argon2.IDKey([]byte(password), salt, hashPasses, hashKiB, 1, hashBytes)
	return hashPrefix + base64.RawStdEncoding.EncodeToString(salt) + "$" + base64.RawStdEncoding.EncodeToString(key)
}

func matchesHash(password, hash string) (bool, error) {
	rest, ours := strings.CutPrefix(hash, hashPrefix)
	encodedSalt, _, _ := strings.Cut(rest, "$")
	salt, err := base64.RawStdEncoding.DecodeString(encodedSalt)
	if !ours || err != nil {
		return false, errors.New("the stored password is damaged; run `postern password reset`")
	}
	return subtle.ConstantTimeCompare([]byte(hashWithSalt(password, salt)), []byte(hash)) == 1, nil
}
