package upstream

import "encoding/json"

// CallIn returns the [Call] in the _meta of a request that has reached an adapter.
func CallIn(meta map[string]any) (call Call, err error) {
	encoded, err := json.Marshal(meta[CallKey])
	if err == nil {
		err = json.Unmarshal(encoded, &call)
	}
	return call, err
}
