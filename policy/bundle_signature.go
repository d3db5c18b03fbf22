package policy

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/open-policy-agent/opa/v1/bundle"
)

// Signatures are OPA's: https://www.openpolicyagent.org/docs/management-bundles#signing

const keyID = "default" // as `opa build` names it

// signatureAlgorithms has no HMAC, with which whoever knows the public key could sign.
var signatureAlgorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// verifyBundle checks that the files are exactly those that were signed, takes the
// signature out from among them, and returns its time if it has one.
func verifyBundle(contents map[string][]byte, publicKeys []byte, scope string) (issued time.Time, err error) {
	keys, err := splitPublicKeys(publicKeys)
	if err != nil {
		return issued, err
	}
	var signatures bundle.SignaturesConfig
	for _, name := range []string{signaturesFile, "./" + signaturesFile} {
		if text, found := contents[name]; found && json.Unmarshal(text, &signatures) == nil {
			delete(contents, name)
			break
		}
	}
	if len(signatures.Signatures) != 1 {
		return issued, errors.New("it is not signed; build it with `postern policy bundle`, or with `opa build --signing-key`")
	}
	token, err := jose.ParseSignedCompact(signatures.Signatures[0], signatureAlgorithms)
	if err != nil {
		return issued, errors.New("its signature is not one by an RSA, ECDSA or Ed25519 key")
	}
	var claims bundle.DecodedSignature
	if err := json.Unmarshal(token.UnsafePayloadWithoutVerification(), &claims); err != nil {
		return issued, errors.New("its signature does not list files")
	}
	var signed map[string]bundle.FileInfo
	if !slices.ContainsFunc(keys, func(key string) bool {
		known := map[string]*bundle.KeyConfig{keyID: {Key: key, Algorithm: token.Signatures[0].Header.Algorithm}}
		signed, err = new(bundle.DefaultVerifier).VerifyBundleSignature(signatures, bundle.NewVerificationConfig(known, keyID, claims.Scope, nil))
		return err == nil
	}) {
		return issued, errors.New("its signature is not by a key in policy.bundle.public_key")
	}
	if claims.Scope != scope {
		return issued, fmt.Errorf("it is signed for the scope %q, and policy.bundle.scope is %q", claims.Scope, scope)
	}
	if claims.IssuedAt > 0 {
		issued = time.Unix(claims.IssuedAt, 0).UTC()
	}
	return issued, checkSigned(contents, signed)
}

func checkSigned(contents map[string][]byte, signed map[string]bundle.FileInfo) error {
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		text := contents[name]
		// `tar -C DIR .` writes ./a.rego, where `opa sign` has a.rego.
		if _, found := signed[name]; !found {
			delete(contents, name)
			name = strings.TrimPrefix(name, "./")
			contents[name] = text
		}
		if bundle.VerifyBundleFile(name, *bytes.NewBuffer(text), signed) != nil { // it takes the name out of signed
			return fmt.Errorf("%.200q was added or changed after it was signed", name)
		}
	}
	if len(signed) > 0 {
		return fmt.Errorf("%.200q was taken out after it was signed", slices.Min(slices.Collect(maps.Keys(signed))))
	}
	return nil
}

// CheckBundleKeys reports what keeps a text from being the public keys of [OpenBundle].
func CheckBundleKeys(text []byte) error {
	_, err := splitPublicKeys(text)
	return err
}

func splitPublicKeys(text []byte) (keys []string, err error) {
	for _, block := range pemBlocks(text) {
		switch block.Type {
		case "PUBLIC KEY":
			_, err = x509.ParsePKIXPublicKey(block.Bytes)
		case "RSA PUBLIC KEY":
			_, err = x509.ParsePKCS1PublicKey(block.Bytes)
		case "CERTIFICATE":
			_, err = x509.ParseCertificate(block.Bytes)
		default:
			err = fmt.Errorf("it has a %s; keep private keys off the server, and give what `openssl pkey -pubout` prints", block.Type)
		}
		if err != nil {
			return nil, fmt.Errorf("the file of public keys: %w", err)
		}
		keys = append(keys, string(pem.EncodeToMemory(block)))
	}
	if len(keys) == 0 {
		return nil, errors.New("there is no public key; give a PEM file, which starts with -----BEGIN PUBLIC KEY-----")
	}
	return keys, nil
}

func pemBlocks(text []byte) (blocks []*pem.Block) {
	for block, rest := pem.Decode(bytes.TrimPrefix(text, []byte("\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	return blocks
}

type signingKey struct {
	config    *bundle.SigningConfig
	publicKey []byte // in PEM
}

func parseSigningKey(text []byte) (*signingKey, error) {
	errNoKey := errors.New("the signing key must be an RSA, ECDSA or Ed25519 private key in PEM, without a passphrase; " +
		"make one with `openssl genpkey -algorithm RSA -out signing.pem`")
	blocks := pemBlocks(text)
	i := slices.IndexFunc(blocks, func(block *pem.Block) bool { return strings.HasSuffix(block.Type, "PRIVATE KEY") })
	if i < 0 {
		return nil, errNoKey
	}
	config := bundle.NewSigningConfig(string(pem.EncodeToMemory(blocks[i])), "", "")
	private, err := config.GetPrivateKey()
	if err != nil {
		return nil, errNoKey
	}
	switch key := private.(type) {
	case *rsa.PrivateKey:
	case *ecdsa.PrivateKey:
		config.Algorithm = fmt.Sprint("ES", min(key.Params().BitSize, 512))
	case ed25519.PrivateKey:
		config.Algorithm = string(jose.EdDSA)
	default:
		return nil, errNoKey
	}
	public, err := x509.MarshalPKIXPublicKey(private.(crypto.Signer).Public())
	return &signingKey{config, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})}, err
}
