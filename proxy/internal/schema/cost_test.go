package schema

import (
	"errors"
	"strings"
	"testing"
)

func TestBranchesThatRecurCannotMultiplyWithoutEnd(t *testing.T) {
	s := Compile([]byte(`{"oneOf":[
		{"properties":{"op":{"const":"and"},"of":{"items":{"$ref":"#"}}}},
		{"properties":{"op":{"const":"or"},"of":{"items":{"$ref":"#"}}}}]}`))
	nested := func(depth int) string {
		return strings.Repeat(`{"op":"or","of":[`, depth) + strings.Repeat("]}", depth)
	}
	wide := `{"op":"or","of":[` + strings.Repeat(nested(2)+",", 2000) + nested(1) + "]}"
	for _, good := range []string{nested(10), wide} {
		if _, err := s.Check([]byte(good), nil); err != nil {
			t.Errorf("%.40s: %v", good, err)
		}
	}
	if _, err := s.Check([]byte(nested(30)), nil); !errors.Is(err, errTooCostly) {
		t.Errorf("30 levels: %v", err)
	}
}
