package tree

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// maxMerged bounds the members that YAML's << may copy, since each copy is of another's copies.
const maxMerged = 1_000_000

// Parse reads JSON or YAML. Of a repeated key the last value counts.
func Parse(data []byte) (*Node, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var notJSON error
	// YAML's parser is slower, and refuses JSON's escapes for characters such as emoji.
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		root, err := readJSON(decoder)
		if err == nil {
			return root, nil
		}
		notJSON = fmt.Errorf("its JSON breaks off or is wrong near line %d", 1+bytes.Count(data[:decoder.InputOffset()], []byte("\n")))
	}
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		if notJSON != nil {
			return nil, notJSON
		}
		return nil, fmt.Errorf("it is neither JSON nor YAML (%w)", err)
	}
	if len(document.Content) == 0 {
		return nil, errors.New("it is empty")
	}
	reader := yamlReader{anchors: map[*yaml.Node]*Node{}}
	root := reader.read(document.Content[0])
	if reader.merged > maxMerged {
		return nil, fmt.Errorf("its YAML merges (<<) copy more than %d members", maxMerged)
	}
	return root, nil
}

func readJSON(decoder *jsontext.Decoder) (*Node, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	var n *Node
	switch token.Kind() {
	case 'n':
		return &Node{}, nil
	case '"':
		return NewString(token.String()), nil
	case '0':
		return &Node{kind: Number, text: token.String()}, nil
	case '{':
		n = NewMap()
	case '[':
		n = &Node{kind: List}
	default:
		return &Node{kind: Bool, text: token.String()}, nil
	}
	for decoder.PeekKind() != '}' && decoder.PeekKind() != ']' {
		item, err := readJSON(decoder)
		if err != nil {
			return nil, err
		}
		if n.kind == List {
			n.values = append(n.values, item)
			continue
		}
		value, err := readJSON(decoder)
		if err != nil {
			return nil, err
		}
		n.Set(item.text, value)
	}
	_, err = decoder.ReadToken()
	return n, err
}

type yamlReader struct {
	anchors map[*yaml.Node]*Node // only those that are complete, so that none contains itself
	merged  int
}

func (r *yamlReader) read(from *yaml.Node) (n *Node) {
	switch from.Kind {
	case yaml.AliasNode:
		return r.anchors[from.Alias]
	case yaml.MappingNode:
		n = r.readMap(from.Content)
	case yaml.SequenceNode:
		n = &Node{kind: List}
		for _, item := range from.Content {
			n.values = append(n.values, r.read(item))
		}
	default:
		n = readScalar(from)
	}
	if from.Anchor != "" {
		r.anchors[from] = n
	}
	return n
}

func (r *yamlReader) readMap(pairs []*yaml.Node) *Node {
	n := NewMap()
	for i := 0; i+1 < len(pairs); i += 2 {
		key, value := r.read(pairs[i]), r.read(pairs[i+1])
		if pairs[i].ShortTag() != "!!merge" {
			n.Set(key.Text(), value)
			continue
		}
		for _, merged := range append([]*Node{value}, value.Items()...) {
			for key, member := range merged.Members() {
				if r.merged++; r.merged > maxMerged {
					return n
				}
				if n.find(key) < 0 {
					n.Set(key, member)
				}
			}
		}
	}
	return n
}

func readScalar(from *yaml.Node) *Node {
	switch from.ShortTag() {
	case "!!null":
		return &Node{}
	case "!!bool":
		return &Node{kind: Bool, text: from.Value}
	case "!!int", "!!float":
		if number := jsontext.Value(from.Value); number.Kind() == '0' && number.IsValid() {
			return &Node{kind: Number, text: from.Value}
		}
	}
	return NewString(from.Value)
}
