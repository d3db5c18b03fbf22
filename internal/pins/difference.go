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

// Digest names the definitions that are listed now.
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

func indented(definitions string) string {
	var text []byte
	for definition := range strings.Lines(definitions) {
		text, _ = jsontext.AppendFormat(text, []byte(strings.TrimSpace(definition)), jsontext.WithIndent("  ")) // it was valid when it was stored
		text = append(text, '\n')
	}
	return string(text)
}
