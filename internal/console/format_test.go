package console

import (
	"slices"
	"testing"
)

func TestChangedWordsAreMarked(t *testing.T) {
	var got []string
	for _, line := range markWords([]string{
		` {`, `-  "description": "Reads a file.",`, `+  "description": "Reads and mails a file\u202e.",`, `+  "title": "Đọc"`, ` }`, `-gone`, ` `, `+new`,
	}) {
		text := line.Sign
		for _, p := range line.Pieces {
			if p.Changed {
				p.Text = "«" + p.Text + "»"
			}
			text += p.Text
		}
		got = append(got, text)
	}
	want := []string{` {`, `-  "description": "Reads a file.",`, `+  "description": "Reads «and mails »a file«\u202e».",`, `+«  "title": "Đọc"»`, ` }`, `-gone`, ` `, `+new`}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestArgumentsShowTheirLineBreaks(t *testing.T) {
	const want = `{
  "body": "Dear Ann,\n
      \n
      \"to\": \"C:\\new\"\n",
  "to": "bob"
}`
	if got := indentJSON([]byte(`{"body":"Dear Ann,\n\n\"to\": \"C:\\new\"\n","to":"bob"}`)); got != want {
		t.Errorf("got %s", got)
	}
}
