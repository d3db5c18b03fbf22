package console

import (
	"regexp"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// differenceLine is a line of a unified diff, in pieces.
type differenceLine struct {
	Sign   string
	Pieces []piece
}

// piece is a run of words that have all changed, or all stayed.
type piece struct {
	Text    string
	Changed bool
}

// Tone is the line's colour.
func (l differenceLine) Tone() string { return map[string]string{"+": "good", "-": "bad"}[l.Sign] }

var word = regexp.MustCompile(`\\u[0-9a-f]{4}|\\.|[\pL\pN]+|\s+|.`)

// markWords finds the words that differ wherever added lines follow removed ones.
func markWords(diff []string) []differenceLine {
	lines := make([]differenceLine, len(diff))
	for i, text := range diff {
		lines[i] = differenceLine{text[:1], []piece{{Text: text[1:]}}}
	}
	endOfRun := func(i int, sign string) int {
		for i < len(lines) && lines[i].Sign == sign {
			i++
		}
		return i
	}
	for start := 0; start < len(lines); {
		middle := endOfRun(start, "-")
		end := endOfRun(middle, "+")
		if start < middle && middle < end {
			markBlock(lines[start:middle], lines[middle:end])
		}
		start = max(end, start+1)
	}
	return lines
}

// markBlock puts each word on a line of its own, which makes a diff of lines one of words.
func markBlock(removed, added []differenceLine) {
	wordLines := func(lines []differenceLine) string {
		var all strings.Builder
		for _, line := range lines {
			all.WriteString(word.ReplaceAllString(line.Pieces[0].Text, "$0\n"))
		}
		return all.String()
	}
	before, after := wordLines(removed), wordLines(added)
	went, came := make([]bool, len(before)), make([]bool, len(after))
	shift := 0
	for _, edit := range udiff.Lines(before, after) {
		for i := edit.Start; i < edit.End; i++ {
			went[i] = true
		}
		for i := range len(edit.New) {
			came[edit.Start+shift+i] = true
		}
		shift += len(edit.New) - (edit.End - edit.Start)
	}
	split(removed, went)
	split(added, came)
}

// split cuts lines into pieces. Changed has a flag for each byte of their words, one a line.
func split(lines []differenceLine, changed []bool) {
	at := 0
	for i := range lines {
		text, start := lines[i].Pieces[0].Text, 0
		var pieces []piece
		for _, span := range word.FindAllStringIndex(text, -1) {
			if len(pieces) == 0 || pieces[len(pieces)-1].Changed != changed[at] {
				pieces, start = append(pieces, piece{Changed: changed[at]}), span[0]
			}
			pieces[len(pieces)-1].Text = text[start:span[1]]
			at += span[1] - span[0] + 1
		}
		lines[i].Pieces = pieces
	}
}
