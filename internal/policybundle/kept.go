package policybundle

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/postern-mcp/postern/policy"
)

const (
	maxFormer = 10_000
	// maxClockLead bounds how long a builder with a wrong clock can keep later bundles out.
	maxClockLead = time.Hour
)

// kept is the last good bundle, and what is needed to know an older one. Released servers read it back.
type kept struct {
	URL     string    `json:"url"` // without its query
	ETag    string    `json:"etag"`
	Archive []byte    `json:"archive"` // as it came, so that it is verified again
	Digest  string    `json:"digest"`
	Newest  time.Time `json:"newest,omitzero"` // the latest time of build among all that were in force
	Former  []string  `json:"former"`          // the digests of those that have been replaced, oldest first
}

// readKept gives nothing of another URL's bundle, which is another policy.
func readKept(file, url string) (kept, error) {
	var k kept
	text, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(text, &k)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return k, fmt.Errorf("the last good bundle cannot be read from %s: %w; if the file is damaged, remove it", file, err)
	}
	if k.URL != url {
		return kept{URL: url}, nil
	}
	return k, nil
}

// write leaves either the old file or the new one, whenever the power fails.
func (k kept) write(file string) error {
	temporary, err := os.OpenFile(file+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(json.NewEncoder(temporary).Encode(k), temporary.Sync(), temporary.Close()); err != nil {
		return errors.Join(err, os.Remove(temporary.Name()))
	}
	return os.Rename(temporary.Name(), file)
}

// checkOrder refuses a rollback. An old bundle is still well signed, so whoever runs the web server could serve one.
func (k kept) checkOrder(b *policy.Bundle) error {
	switch {
	case b.Digest == k.Digest:
		return nil
	case slices.Contains(k.Former, b.Digest):
		return errors.New("it was in force before, and has been replaced; to go back to it, build it again with a new revision")
	case !b.Built.IsZero() && b.Built.Before(k.Newest):
		return fmt.Errorf("it was built at %s, before one that has been in force; to go back to it, build it again", b.Built.Format(time.RFC3339))
	case time.Until(b.Built) > maxClockLead:
		return fmt.Errorf("it was built at %s, which is in the future; check the builder's clock, and this machine's", b.Built.Format(time.RFC3339))
	}
	return nil
}

func (k kept) followedBy(b *policy.Bundle, archive []byte, etag string) kept {
	if k.Digest != "" && k.Digest != b.Digest {
		k.Former = append(slices.Clone(k.Former[max(0, len(k.Former)+1-maxFormer):]), k.Digest)
	}
	if b.Built.After(k.Newest) {
		k.Newest = b.Built
	}
	k.Archive, k.ETag, k.Digest = archive, etag, b.Digest
	return k
}
