package jsonscan

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

func TestTheVectorCodeAndItsPortableTwinAgree(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 4096 {
		var text [blockSize]byte
		var want, portable, fastest block
		for i := range text {
			if text[i] = byte(round + i); round >= 256 { // first every byte in every place
				text[i] = byte(random.Uint32())
			}
			for field, has := range map[*uint64]bool{
				&want.quotes: text[i] == '"', &want.backslashes: text[i] == '\\', &want.controls: text[i] < ' ', &want.wide: text[i] > 0x7f,
				&want.opens: text[i] == '{' || text[i] == '[', &want.closes: text[i] == '}' || text[i] == ']',
			} {
				if has {
					*field |= 1 << i
				}
			}
		}
		classifyPortably(&text, &portable)
		if classify(&text, &fastest); portable != want || fastest != want {
			t.Fatalf("%q gave %x and %x, want %x", text, portable, fastest, want)
		}
	}
}

// agree holds every function to the JSON library.
func agree(t *testing.T, data []byte) (ordinary bool) {
	t.Helper()
	var members []byte
	ordinary = Ordinary(data, func(key, value []byte) { members = fmt.Appendf(members, ",%s:%s", key, value) })
	if !jsontext.Value(data).IsValid() {
		if ordinary {
			t.Fatalf("%q passed as valid", data)
		}
		return false
	}
	value := bytes.TrimSpace(data)
	followed := append(bytes.Clone(value), `,"}]\""]`...)
	switch value[0] {
	case '"':
		want, _ := jsontext.AppendUnquote(nil, value)
		out := make([]byte, len(value)-2)
		written, read := CopyPlain(out, value[1:len(value)-1])
		for ; !utf8.RuneStart(value[1+read]); written, read = written+1, read+1 {
			out[written] = value[1+read]
		}
		got, err := jsontext.AppendUnquote(out[:written], append([]byte{'"'}, value[1+read:]...))
		if end := ClosingQuote(followed, 1); end != len(value)-1 || err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%q ends at %d and stands for %q, %v", value, end, got, err)
		}
	case '{', '[':
		if end := ContainerEnd(followed, 0); end != len(value) {
			t.Fatalf("%q ends at %d", value, end)
		}
	}
	if ordinary && members != nil {
		want, _ := jsontext.AppendFormat(nil, value)
		if got, _ := jsontext.AppendFormat(nil, fmt.Appendf(nil, "{%s}", members[1:])); !bytes.Equal(got, want) {
			t.Fatalf("%q has the members %s", value, members)
		}
	}
	return ordinary
}

var samples = map[string]bool{
	`{"a":1,"b":[true,false,null,-0.5e+10,{}],"c":{"a":"é\n\u00e9\ud83d\ude00"}}`: true,
	" [ 1 ,\t{ \"süd\" : [ ] }\r\n] ":                                             true, `"\\"`: true, `0`: true,
	`{"a":1,"a":2}`: false, `{"a":1,"\u0061":2}`: false, `{"a long key, twice":1,"b":{},"a long key, twice":2}`: false,
	`"\ud83d"`: false, `"\ude00\ud83d"`: false, `"\x"`: false, `"\u12g4"`: false, "\"\xe9\"": false, "\"a\nb\"": false, `"\`: false,
	`01`: false, `-`: false, `1.`: false, `1e`: false, `.5`: false, `1e1000`: false, `[1,]`: false, `{"a":1,}`: false, `{"a"}`: false, `[1}`: false,
	`tru`: false, `nul`: false, `1 2`: false, ``: false, `[`: false, "[1\x00]": false, "\ufeff1": false,
}

func TestOrdinaryJSONPassesAndNoOther(t *testing.T) {
	for text, want := range samples {
		for _, padding := range []int{0, 70} {
			if got := agree(t, []byte(text+strings.Repeat(" ", padding))); got != want {
				t.Errorf("%q gave %v", text, got)
			}
		}
	}
}

func TestEscapesAcrossBlocks(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pieces := []string{`\\`, `\\`, `\"`, `\n`, `a`, `]`, `{`, `é`, `some plain words`, `\u00e9`, `\ud83d\ude00`}
	for round := range 5000 {
		text := `"`
		for range random.IntN(200) {
			text += pieces[random.IntN(len(pieces)-round%3)]
		}
		for _, data := range [][]byte{[]byte(text + `"`), []byte(`{"k":[` + text + `",{"l":` + text + `"}]}`)} {
			if !agree(t, data) {
				t.Fatalf("%q did not pass", data)
			}
			data[random.IntN(len(data))] = "\\\"\n\xc3u"[random.IntN(5)]
			agree(t, data)
		}
	}
}

func FuzzScan(f *testing.F) {
	for text := range samples {
		f.Add([]byte(text))
		f.Add([]byte(strings.Replace(text, `"`, `"`+strings.Repeat(`ab\"\\`, 30), 1)))
	}
	f.Fuzz(func(t *testing.T, data []byte) { agree(t, data) })
}
