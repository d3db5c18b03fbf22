package schema

import (
	"encoding/json"

	"github.com/postern-mcp/postern/internal/wire"
)

// decode makes the validator's values of valid JSON.
func decode(valid []byte) any {
	switch valid[0] {
	case '{':
		members := wire.ObjectOf(valid)
		object := make(map[string]any, len(members))
		for _, member := range members {
			object[member.Name()] = decode(member.Value)
		}
		return object
	case '[':
		length := 0 // growing a long array would leave four times its size for the collector
		for range wire.EachElement(valid) {
			length++
		}
		array := make([]any, 0, length)
		for element := range wire.EachElement(valid) {
			array = append(array, decode(element))
		}
		return array
	case '"':
		return wire.Text(valid)
	case 't', 'f':
		return valid[0] == 't'
	case 'n':
		return nil
	}
	return json.Number(valid)
}
