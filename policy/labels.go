package policy

import "github.com/postern-mcp/postern/internal/wire"

// ownLabels returns the labels that an app has put on a result, or nil. They are
// a field of their own so that the flow guard need not convert the whole result.
func (d *document) ownLabels() []byte {
	members := d.members
	if members == nil {
		members = wire.ObjectOf(d.result)
	}
	if labels := members.Object("_meta").Get("ifc"); wire.IsObject(labels) {
		return labels
	}
	return nil
}
