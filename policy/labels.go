package policy

import "github.com/postern-mcp/postern/internal/wire"

// ownLabels returns the labels that an app has put on a result, or nil. They are
// a field of their own so that the flow guard need not convert the whole result.
func ownLabels(result []byte) []byte {
	if labels := wire.ObjectOf(result).Object("_meta").Get("ifc"); wire.IsObject(labels) {
		return labels
	}
	return nil
}
