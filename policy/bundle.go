package policy

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/bundle"
	"github.com/open-policy-agent/opa/v1/util"
)

// The format is OPA's: https://www.openpolicyagent.org/docs/management-bundles#bundle-file-format
const (
	// MaxBundleBytes bounds a bundle's archive, both packed and unpacked.
	MaxBundleBytes = 32 << 20

	maxRevisionLength = 200
	signaturesFile    = ".signatures.json"
	builtKey          = "built" // in the manifest's metadata
)

// Bundle is Rego and data whose signature has been verified.
type Bundle struct {
	// Revision is the manifest's. If that has none, it is the start of Digest.
	Revision string
	// Digest is the same for the same files, revision and time, however they were packed and signed.
	Digest string
	// Built is the signed time of the build. It is zero if the builder gave none.
	Built time.Time

	files []source
}

// Itself serves as [Options.Bundle].
func (b *Bundle) Itself() (*Bundle, error) { return b, nil }

// OpenBundle verifies a gzipped tar archive. Its signature must be by one of the
// public keys, which are in PEM, and have the scope, which is usually empty.
func OpenBundle(archive, publicKeys []byte, scope string) (*Bundle, error) {
	contents, err := unpack(archive)
	if err != nil {
		return nil, err
	}
	issued, err := verifyBundle(contents, publicKeys, scope)
	if err != nil {
		return nil, err
	}
	b := &Bundle{Built: issued}
	if err := b.readManifest(contents[bundle.ManifestExt]); err != nil {
		return nil, fmt.Errorf("%s: %w", bundle.ManifestExt, err)
	}
	files, err := asFS(contents)
	if err != nil {
		return nil, err
	}
	r := newReader(true)
	if err := r.readFolder(tree{FS: files, layer: BundleLayer}, "."); err != nil {
		return nil, err
	}
	b.files = r.files
	return b, b.complete()
}

func (b *Bundle) readManifest(text []byte) (err error) {
	// Only what this reading gives is signed. Read straight into a struct, a repeated key could add to it.
	var signed any
	if text != nil {
		err = util.Unmarshal(text, &signed)
	}
	var manifest bundle.Manifest
	if err = errors.Join(err, util.Unmarshal(util.MustMarshalJSON(signed), &manifest)); err != nil {
		return err
	}
	if b.Revision = manifest.Revision; len(b.Revision) > maxRevisionLength {
		return fmt.Errorf("the revision is over %d bytes long", maxRevisionLength)
	}
	if built, given := manifest.Metadata[builtKey].(string); given {
		if b.Built, err = time.Parse(time.RFC3339Nano, built); err != nil {
			return fmt.Errorf("metadata.%s must be a time such as 2026-01-31T12:00:00Z", builtKey)
		}
	}
	return nil
}

// complete names the bundle, and refuses the empty one that a build of the wrong folder gives.
func (b *Bundle) complete() error {
	parts := []string{b.Revision, b.Built.UTC().String()}
	isEmpty := true
	for _, file := range b.files {
		if !isData(file.path) {
			parts, isEmpty = append(parts, file.path, file.text), isEmpty && isTest(file.name)
			continue
		}
		// Only the meaning of a data file is signed, so its spacing must not make an old bundle new.
		object, err := parseData(file)
		if err != nil {
			return fmt.Errorf("%s: %w", file.name, err)
		}
		text, _ := json.Marshal(object) // it came from JSON
		parts, isEmpty = append(parts, file.path, string(text)), isEmpty && len(object) == 0
	}
	if isEmpty {
		return errors.New("it has neither rules nor data; check which folder it is built from")
	}
	if b.Digest = hashOf(parts...); b.Revision == "" {
		b.Revision = b.Digest[:12]
	}
	return nil
}

var errNoArchive = errors.New("it is not a whole gzipped tar archive")

// unpack returns an archive's files by name. OPA's own reader bounds each file, but not their sum.
func unpack(archive []byte) (map[string][]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, errNoArchive
	}
	plain, err := io.ReadAll(io.LimitReader(unzipped, MaxBundleBytes+1))
	if err != nil {
		return nil, errNoArchive
	}
	errTooLarge := fmt.Errorf("it unpacks to over %d MiB or %d files", MaxBundleBytes>>20, maxEntries)
	if len(plain) > MaxBundleBytes {
		return nil, errTooLarge
	}
	contents, room := map[string][]byte{}, int64(MaxBundleBytes)
	for entries := tar.NewReader(bytes.NewReader(plain)); ; {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return contents, nil
		case err != nil:
			return nil, errNoArchive
		case header.Typeflag != tar.TypeReg:
			continue // a signed file that is a link here is then missed
		}
		if room -= header.Size; room < 0 || len(contents) == maxEntries { // a sparse file is larger than its archive
			return nil, errTooLarge
		}
		name := strings.TrimPrefix(header.Name, "/")
		if _, twice := contents[name]; twice {
			return nil, fmt.Errorf("it has two files named %.200q", name)
		}
		if contents[name], err = io.ReadAll(entries); err != nil {
			return nil, errNoArchive
		}
	}
}

// asFS uses archive/zip, which is the standard library's file system in memory.
func asFS(contents map[string][]byte) (fs.FS, error) {
	var packed bytes.Buffer
	writer := zip.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		file, err := writer.CreateHeader(&zip.FileHeader{Name: path.Clean("/" + name)[1:], Method: zip.Store})
		if err == nil {
			_, err = file.Write(contents[name])
		}
		if err != nil {
			return nil, err
		}
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	return zip.NewReader(bytes.NewReader(packed.Bytes()), int64(packed.Len()))
}

// BuildBundle packs the Rego and the data of a folder, without its tests, and signs them with a
// private key in PEM. It also returns the bundle as a server will see it.
func BuildBundle(dir, revision string, built time.Time, privateKey []byte) ([]byte, *Bundle, error) {
	signer, err := parseSigningKey(privateKey)
	if err != nil {
		return nil, nil, err
	}
	r := newReader(false)
	if err := r.readPath(dir); err != nil {
		return nil, nil, err
	}
	found := new(snapshot).sourcesOf(r.files, nil)
	data, err := readData(found.dataFiles, nil)
	if err != nil {
		return nil, nil, err
	}
	b := bundle.Bundle{Data: data.values, Manifest: bundle.Manifest{
		Revision: revision, RegoVersion: new(1), Metadata: map[string]any{builtKey: built.UTC().Format(time.RFC3339Nano)},
	}}
	for _, file := range found.files {
		b.Modules = append(b.Modules, bundle.ModuleFile{Path: file.path, Raw: []byte(file.text)})
	}
	var archive bytes.Buffer
	if err := b.GenerateSignature(signer.config, keyID, true); err != nil {
		return nil, nil, fmt.Errorf("signing the bundle: %w", err)
	}
	if err := bundle.Write(&archive, b); err != nil {
		return nil, nil, err
	}
	opened, err := OpenBundle(archive.Bytes(), signer.publicKey, "")
	if err != nil {
		return nil, nil, fmt.Errorf("a server would refuse the bundle of %s: %w", dir, err)
	}
	return archive.Bytes(), opened, nil
}
