package openapi

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream/openapi/internal/schema"
)

var xmlName = regexp.MustCompile(`^[\pL_][\pL\pN_.:-]{0,255}$`)

// encodeXML follows https://spec.openapis.org/oas/v3.1.1#xml-object
func encodeXML(s *schema.Schema, value []byte) ([]byte, error) {
	out := bytes.NewBufferString(xml.Header)
	encoder := xml.NewEncoder(out)
	root := *s
	root.XML.Wrapped = true
	if err := writeElement(encoder, s.XML.Name, &root, value); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return out.Bytes(), err
}

func qualified(name string, s *schema.Schema) (xml.Name, error) {
	if name = cmp.Or(s.XML.Name, name); s.XML.Prefix != "" {
		name = s.XML.Prefix + ":" + name
	}
	if !xmlName.MatchString(name) {
		return xml.Name{}, fmt.Errorf("is sent as XML, which has no name such as %.100q", name)
	}
	return xml.Name{Local: name}, nil
}

func writeElement(encoder *xml.Encoder, name string, s *schema.Schema, value []byte) error {
	if isArray(value) && !s.XML.Wrapped {
		return writeContent(encoder, name, s, value)
	}
	own, err := qualified(name, s)
	if err != nil {
		return err
	}
	start := xml.StartElement{Name: own}
	if space := s.XML.Namespace; space != "" && s.XML.Prefix != "" {
		start.Attr = []xml.Attr{{Name: xml.Name{Local: "xmlns:" + s.XML.Prefix}, Value: space}}
	} else if space != "" {
		start.Attr = []xml.Attr{{Name: xml.Name{Local: "xmlns"}, Value: space}}
	}
	members := wire.ObjectOf(value)
	for _, property := range s.Properties {
		if given := members.Value(property.Name); given != nil && property.XML.Attribute {
			attribute, err := qualified(property.Name, property.Schema)
			if err != nil {
				return err
			}
			start.Attr = append(start.Attr, xml.Attr{Name: attribute, Value: textOf(given)})
		}
	}
	return cmp.Or(encoder.EncodeToken(start), writeContent(encoder, cmp.Or(s.XML.Name, name), s, value), encoder.EncodeToken(start.End()))
}

// writeContent keeps the schema's order, on which XML readers often insist.
func writeContent(encoder *xml.Encoder, name string, s *schema.Schema, value []byte) (err error) {
	unknown := &schema.Schema{}
	switch {
	case isArray(value):
		for _, item := range itemsOf(value) {
			err = cmp.Or(err, writeElement(encoder, name, cmp.Or(s.Items, unknown), item))
		}
	case wire.IsObject(value):
		members := wire.ObjectOf(value)
		for _, property := range s.Properties {
			if given := members.Value(property.Name); given != nil && !property.XML.Attribute {
				err = cmp.Or(err, writeElement(encoder, property.Name, property.Schema, given))
			}
			members = members.Without(property.Name)
		}
		for _, member := range members {
			if slices.ContainsFunc(s.Properties, func(p schema.Property) bool { return isWrittenAs(p.Schema, member.Name()) }) {
				return errTakenKey(member.Name())
			}
			if !wire.IsNull(member.Value) {
				err = cmp.Or(err, writeElement(encoder, member.Name(), unknown, member.Value))
			}
		}
	default:
		err = encoder.EncodeToken(xml.CharData(textOf(value)))
	}
	return err
}

// isWrittenAs reports whether the document's xml gives a property, or its bare items, a name.
func isWrittenAs(s *schema.Schema, name string) bool {
	local := name[strings.LastIndex(name, ":")+1:]
	return strings.EqualFold(s.XML.Name, local) || s.Items != nil && !s.XML.Wrapped && isWrittenAs(s.Items, name)
}
