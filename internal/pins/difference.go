package pins

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/store"
)

// Digest names the definition that was listed last.
func Digest(pin store.Pin) string {
	sum := sha256.Sum256([]byte(pin.Seen))
	return hex.EncodeToString(sum[:8])
}

// Difference returns the lines of a unified diff from the accepted definition
// to the one listed last, with invisible characters spelled out.
func Difference(pin store.Pin) (lines []string) {
	for line := range strings.Lines(udiff.Unified("accepted", "listed", indented(pin.Accepted), indented(pin.Seen))) {
		if line = strings.TrimSuffix(line, "\n"); line != "--- accepted" && line != "+++ listed" && !strings.HasPrefix(line, "@@") {
			lines = append(lines, safetext.Text(line))
		}
	}
	return lines
}

func indented(definition string) string {
	if definition == "" {
		return ""
	}
	text, _ := jsontext.AppendFormat(nil, []byte(definition), jsontext.WithIndent("  ")) // it was valid when it was stored
	return string(text) + "\n"
}
