package schema

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"a\n":[1.50,-0,1e400,true,false,null,[],{}], "b" : {"c":"\u00e9\"\ud83d\ude00"}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if text = bytes.TrimSpace(text); !jsontext.Value(text).IsValid() {
			return
		}
		if want, err := jsonschema.UnmarshalJSON(bytes.NewReader(text)); err == nil && !reflect.DeepEqual(decode(text), want) {
			t.Errorf("%s gave %#v", text, decode(text))
		}
	})
}

func TestMisfitsAreCountedBeforeTheyAreAllKept(t *testing.T) {
	s := Compile([]byte(`{"properties":{"ids":{"anyOf":[{"type":"array","items":{"type":"string"}},{"type":"null"}]}}}`))
	for element, want := range map[string]error{`""`: nil, `0`: errTooManyMisfits, `{}`: errTooManyMisfits} {
		if _, err := s.Check([]byte(`{"ids":[""`+strings.Repeat(","+element, maxMisfits+1)+`]}`), nil); !errors.Is(err, want) {
			t.Errorf("a long list of %s gave %v", element, err)
		}
	}
}
