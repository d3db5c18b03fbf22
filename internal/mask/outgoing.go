package mask

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/policy"
)

const (
	maxSecrets      = 32  // of one call; further ones count as one, in no argument
	maxArgumentPath = 200 // characters
)

// Outgoing finds the credentials in a call's arguments, for policy's input.action.secrets.
// It does not depend on the call's masks, so lifting those does not blind a rule.
func (c *Compiler) Outgoing(ctx context.Context, set *policy.Set, arguments []byte) ([]policy.Secret, error) {
	masks, err := set.Credentials(ctx)
	if err != nil {
		return nil, err
	}
	m, err := c.Compile(masks, nil)
	if err != nil {
		return nil, err
	}
	w := m.newWalk(arguments)
	defer w.release()
	if w.read(arguments, nil); w.err != nil || len(w.edits) == 0 {
		return nil, w.err
	}

	var secrets []policy.Secret
	decoder := jsontext.NewDecoder(bytes.NewReader(arguments))
	var argument string
	for _, e := range w.edits {
		if e.kind == (kind{}) {
			continue
		}
		if decoder.InputOffset() <= int64(e.start) {
			for decoder.InputOffset() <= int64(e.start) {
				if _, err := decoder.ReadToken(); err != nil {
					return nil, fmt.Errorf("reading the arguments: %w", err)
				}
			}
			argument = fmt.Sprintf("%.*s", maxArgumentPath, m.Text(keysTo(decoder))) // a key may be a secret itself
		}
		secret := policy.Secret{Kind: e.kind.Value(), Argument: argument}
		if slices.Contains(secrets, secret) {
			continue
		}
		if len(secrets) == maxSecrets {
			return append(secrets, policy.Secret{Kind: secret.Kind}), nil
		}
		secrets = append(secrets, secret)
	}
	return secrets, nil
}

// keysTo joins the keys that lead to the latest token with dots. Indexes are left out.
func keysTo(decoder *jsontext.Decoder) string {
	var keys []string
	level := 0
	for token := range decoder.StackPointer().Tokens() {
		level++
		if container, _ := decoder.StackIndex(level); container == '{' {
			keys = append(keys, token)
		}
	}
	return strings.Join(keys, ".")
}
