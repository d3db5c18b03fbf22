package policy

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/open-policy-agent/opa/v1/bundle"
)

type keyPair struct{ private, public []byte }

func pairOf(t testing.TB, key crypto.Signer) keyPair {
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	must(t, err)
	return keyPair{pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})}
}

func newPair(t testing.TB) keyPair {
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	return pairOf(t, key)
}

var builtAt = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)

func (f files) bundled(t testing.TB, keys keyPair) ([]byte, *Bundle) {
	t.Helper()
	archive, b, err := BuildBundle(f.writeTo(t, t.TempDir()), "r1", builtAt, keys.private)
	must(t, err)
	return archive, b
}

func pack(t testing.TB, contents map[string][]byte) []byte {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	w := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		must(t, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(contents[name]))}))
		_, err := w.Write(contents[name])
		must(t, err)
	}
	must(t, w.Close())
	must(t, zipped.Close())
	return archive.Bytes()
}

var interns = files{"own.rego": teamRule, "Teams/data.yaml": "interns: [token:ci]"}

func TestABundleIsVerifiedWithAnyOfTheKeys(t *testing.T) {
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	ecKey, err := ecdsa.GenerateKey(elliptic.P521(), rand.Reader)
	must(t, err)
	pairs := []keyPair{pairOf(t, rsaKey), pairOf(t, ecKey), newPair(t)}
	all := bytes.ReplaceAll(slices.Concat([]byte("\ufeff"), pairs[0].public, pairs[1].public, pairs[2].public), []byte("\n"), []byte("\r\n"))
	for _, keys := range pairs {
		archive, _ := interns.bundled(t, keys)
		b, err := OpenBundle(archive, all, "")
		if err != nil || b.Revision != "r1" || !b.Built.Equal(builtAt) {
			t.Errorf("got %+v, %v", b, err)
		}
		_, err = OpenBundle(archive, newPair(t).public, "")
		wantError(t, err, "not by a key in policy.bundle.public_key")
		_, err = OpenBundle(archive, all, "production")
		wantError(t, err, "scope")
		wantError(t, CheckBundleKeys(keys.private), "keep private keys off the server")
	}
}

func TestATamperedBundleIsRefused(t *testing.T) {
	keys := newPair(t)
	archive, genuine := interns.bundled(t, keys)
	for _, c := range []struct {
		want   string
		tamper func(map[string][]byte)
	}{
		{`"own.rego" was added or changed`, func(c map[string][]byte) { c["own.rego"] = []byte("package postern.request") }},
		{`"data.json" was added or changed`, func(c map[string][]byte) { c["data.json"] = []byte(`{"Teams": {"interns": []}}`) }},
		{`".manifest" was added or changed`, func(c map[string][]byte) { c[".manifest"] = []byte(`{"revision": "r9"}`) }},
		{`"more.rego" was added or changed`, func(c map[string][]byte) { c["more.rego"] = []byte("package postern.request") }},
		{`"own.rego" was added or changed`, func(c map[string][]byte) { c["./own.rego"] = []byte("package postern.request") }},
		{`"own.rego" was taken out`, func(c map[string][]byte) { delete(c, "own.rego") }},
		{"two files named", func(c map[string][]byte) { c["/own.rego"] = nil }},
		{"not signed", func(c map[string][]byte) { delete(c, signaturesFile) }},
		{"not signed", func(c map[string][]byte) { clear(c); c["patch.json"] = []byte(`{"data": []}`) }},
		{"unpacks to over", func(c map[string][]byte) { c["zeros"] = make([]byte, MaxBundleBytes) }},
		{"not one by an RSA", func(c map[string][]byte) { // the public key as an HMAC secret
			token, err := bundle.GenerateSignedToken(nil, bundle.NewSigningConfig(string(keys.public), "HS256", ""), keyID)
			must(t, err)
			c[signaturesFile], _ = json.Marshal(bundle.SignaturesConfig{Signatures: []string{token}})
		}},
	} {
		contents, err := unpack(archive)
		must(t, err)
		c.tamper(contents)
		_, err = OpenBundle(pack(t, contents), keys.public, "")
		wantError(t, err, c.want)
	}
	_, err := OpenBundle(archive[:len(archive)-9], keys.public, "")
	wantError(t, err, "not a whole")

	// What the signature does not cover cannot pass an old bundle off as a new one.
	contents, _ := unpack(archive)
	contents["./data.json"] = slices.Concat(contents["data.json"], []byte("  \n"))
	delete(contents, "data.json")
	if b, err := OpenBundle(pack(t, contents), keys.public, ""); err != nil || b.Digest != genuine.Digest {
		t.Errorf("packed again, it gives %+v, %v", b, err)
	}

	_, _, err = BuildBundle(files{"a_test.rego": "package a"}.writeTo(t, t.TempDir()), "", builtAt, keys.private)
	wantError(t, err, "neither rules nor data")
}

func FuzzOpenBundle(f *testing.F) {
	keys := newPair(f)
	archive, genuine := interns.bundled(f, keys)
	contents, _ := unpack(archive)
	f.Add("data.json", contents["data.json"])
	f.Add(signaturesFile, []byte(`{"signatures": ["e30.e30."]}`))
	f.Fuzz(func(t *testing.T, name string, text []byte) {
		changed := maps.Clone(contents)
		changed[name] = text
		if _, err := verifyBundle(changed, keys.public, ""); err != nil {
			return
		}
		changed[signaturesFile] = contents[signaturesFile]
		if b, err := OpenBundle(pack(t, changed), keys.public, ""); err == nil && b.Digest != genuine.Digest {
			t.Errorf("%q passes as %q", name, text)
		}
	})
}

func TestAnotherBundleTakesOverWholeOrNotAtAll(t *testing.T) {
	keys := newPair(t)
	_, first := interns.bundled(t, keys)
	options := inRequest(`deny contains {"rule": "local", "message": "no"} if input.action.name == "drop"`).lean(t, "")
	options.Bundle = first.Itself
	engine, err := Load(options)
	must(t, err)
	before := engine.Current()
	denials := func(want string) {
		t.Helper()
		if got := deniedBy(decide(t, engine.Current(), call("drop", "{}"))); got != want {
			t.Errorf("denied by %q, want %q", got, want)
		}
	}
	denials("local team")

	for want, refused := range map[string]files{
		"bundle:own.rego:2":                     inRequest(`deny contains {"rule": "a", "message": "b"} if input.nope`),
		"add request/scopes.rego to policy.rep": {"Request/Scopes.rego": "package postern.request"},
		"bundle:data.json: settings.holds":      {"settings/data.yaml": "holds: 3"},
	} {
		_, b := refused.bundled(t, keys)
		_, err := engine.UseBundle(b)
		wantError(t, err, want)
	}
	denials("local team")

	// The folder is in the middle of a deploy, and keeps its rule.
	inRequest("deny contains {").writeTo(t, options.Paths[0])
	_, second := files{"new.rego": "package postern.request", "settings/data.yaml": "read_only: [token:ci]"}.bundled(t, keys)
	after, err := engine.UseBundle(second)
	must(t, err)
	denials("local read-only")
	want := Changes{Added: []string{"bundle:new.rego"}, Changed: []string{"bundle:data.json"}, Removed: []string{"bundle:own.rego"}, Settings: []string{"read_only"}}
	if got := after.ChangesSince(before); !reflect.DeepEqual(got, want) {
		t.Errorf("the changes are %+v", got)
	}

	inRequest("").writeTo(t, options.Paths[0])
	must(t, engine.Reload(options))
	denials("read-only") // not the bundle that the options started with
}

func TestARepeatedKeyCannotRedateABundle(t *testing.T) {
	keys := newPair(t)
	signer, err := parseSigningKey(keys.private)
	must(t, err)
	old := bundle.Bundle{Data: map[string]any{"teams": "a"}, Manifest: bundle.Manifest{Revision: "r1", Metadata: map[string]any{"team": "a"}}}
	must(t, old.GenerateSignature(signer.config, keyID, true))
	var archive bytes.Buffer
	must(t, bundle.Write(&archive, old))
	genuine, err := OpenBundle(archive.Bytes(), keys.public, "")
	must(t, err)
	contents, _ := unpack(archive.Bytes())
	contents[".manifest"] = slices.Concat([]byte(`{"metadata": {"built": "2026-02-01T12:00:00Z"},`), contents[".manifest"][1:])
	if b, err := OpenBundle(pack(t, contents), keys.public, ""); err == nil && b.Digest != genuine.Digest {
		t.Errorf("it passes for a new one, built at %v", b.Built)
	}
}
