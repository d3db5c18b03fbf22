package named

import (
	"bytes"
	"slices"
)

// maxLine is the length in bytes of the longest header of a table.
const maxLine = 4096

// table masks the columns of the table whose header holds a name, and reports
// whether there is one: CSV, TSV, Markdown, a terminal's aligned columns, HTML or SQL.
func (f *Finder) table(where span) bool {
	text := f.text
	after := skip(text, where.end, quote)
	if at(text, after) == ']' {
		after++
	}
	follower := at(text, skip(text, after, blank))
	if !oneOf(follower, ",;|)\r\n<\xe2") && at(text, after) != '\t' && !hasAt(text, after, "  ") || where.start < f.tableEnd {
		return false
	}
	if hasAt(text, after, "</th>") {
		return f.htmlTable(where)
	}
	if oneOf(follower, ",)") && where.start >= f.listEnd && f.sqlTable(where) {
		return true
	}
	if follower == ')' {
		return false
	}
	start := lineStart(text, where.start, maxLine)
	if start < 0 {
		f.tableEnd, _ = lineEnd(text, where.end)
		return false
	}
	end, rows := lineEnd(text, where.end)
	f.tableEnd = end
	if end-start > maxLine || text[start] == '\t' || oneOf(text[end-1], "{()") || bytes.IndexByte(text[start:end], '=') >= 0 {
		return false
	}
	for _, delimiter := range []string{"|", "│", ",", ";", "\t", "  "} {
		if !bytes.Contains(text[start:end], []byte(delimiter)) {
			continue
		}
		if header := f.cells(nil, span{start, end}, delimiter); len(header) > 1 {
			if delimiter == "  " && text[start] == ' ' && hasAt(text, rows, "0 ") { // pandas numbers its rows
				return f.rows(append([]*Name{nil}, f.columns(header)...), rows, delimiter)
			}
			return f.isHeader(header, span{start, end}, delimiter) && f.rows(f.columns(header), rows, delimiter)
		}
	}
	next, _ := lineEnd(text, rows)
	return at(text, start) == ' ' && isRule(text[rows:next]) && f.rows(f.columns([]span{{start, end}}), rows, "|")
}

// isHeader reports whether a line's cells are headings, and it is the first line of its kind.
func (f *Finder) isHeader(cells []span, line span, delimiter string) bool {
	ruled := delimiter == "|" || delimiter == "│"
	for i, cell := range cells {
		heading := cell.trim(f.text, blank|quote).of(f.text)
		if i == 0 && delimiter != "\t" { // after a line number or a comment's mark
			heading = bytes.TrimLeft(heading, "0123456789#\t:")
		}
		if len(heading) == 0 && (ruled || i == 0 || i > 1 && i == len(cells)-1) {
			continue
		}
		if len(heading) == 0 || len(heading) > 48 || i > 0 && only(heading, digit) || bytes.ContainsAny(heading, "{}[]<>:;*&!") || hasAt(heading, 0, "//") || heading[len(heading)-1] == '.' && len(heading) > 4 ||
			bytes.Count(heading, []byte(" ")) > 3 ||
			bytes.Count(heading, []byte("(")) != bytes.Count(heading, []byte(")")) {
			return false
		}
	}
	_, next := lineEnd(f.text, line.end)
	if end, _ := lineEnd(f.text, next); (ruled || delimiter == "  ") && isRule(f.text[next:end]) {
		return true
	}
	if is(f.text[line.start], blank) && !is(at(f.text, skip(f.text, line.start, blank)), digit) || delimiter == "  " && !is(f.text[line.start], upper) {
		return false // code is indented, and a configuration file's columns have no capitals
	}
	previous := lineStart(f.text, max(0, line.start-1), maxLine)
	return previous < 0 || previous >= line.start || len(f.cells(nil, span{previous, line.start - 1}, delimiter)) != len(cells)
}

// isRule reports whether a line only draws a table's border.
func isRule(line []byte) bool {
	return len(line) > 2 && len(bytes.Trim(line, "-=+|: ─┼├┤┬┴╪╞╡═")) == 0
}

// columns returns the name of each column, or nil for one that holds no secrets.
func (f *Finder) columns(header []span) []*Name {
	names := make([]*Name, len(header))
	for i, cell := range header {
		if name := f.v.Lookup(cell.of(f.text)); name.Secret() {
			names[i] = name
		}
	}
	return names
}

// rows masks the lines from i on, for as long as they have the table's columns.
func (f *Finder) rows(columns []*Name, i int, delimiter string) (found bool) {
	if !slices.ContainsFunc(columns, (*Name).Secret) {
		return false
	}
	var cells []span
	for misfits := 0; i < len(f.text) && misfits < 2; {
		end, next := lineEnd(f.text, i)
		if delimiter == "," || delimiter == ";" {
			end, next = f.recordEnd(i, end, next)
		}
		switch cells = f.cells(cells[:0], span{i, end}, delimiter); {
		case isRule(f.text[i:end]):
		case len(columns) == 1 && at(f.text, i) != ' ':
			return found
		case len(cells) == len(columns), next == len(f.text) && len(cells) > 1 && len(cells) < len(columns):
			found, misfits, f.tableEnd = f.row(columns, cells) || found, 0, end
		case len(cells) > 1 && delimiter == ",": // a row with cells to spare or missing, or no row at all
			for n, cell := range cells[:min(len(cells), len(columns))] {
				if value := cell.of(f.text); columns[n] != nil && only(value, nameByte) && f.standsOut(value, f.v.grade(value)) {
					found, misfits, f.tableEnd = f.row(columns[n:], cells[n:n+1]) || found, -1, end
				}
			}
			misfits++
		case end > i || delimiter != "," && delimiter != ";":
			misfits++
		}
		i = next
	}
	return found
}

// column masks the lines from i on, below a name that stands alone, for as long as they are secrets.
func (f *Finder) column(name *Name, i int) (found bool) {
	for i < len(f.text) {
		end, next := lineEnd(f.text, i)
		if until(f.text, i, space) < end || !f.whole(name, span{i, end}) {
			break
		}
		found, i = true, next
	}
	return found
}

// recordEnd takes further lines into a CSV record while one of its quotes is open.
func (f *Finder) recordEnd(start, end, next int) (int, int) {
	quotes := bytes.Count(f.text[start:end], []byte{'"'})
	for from := next; quotes%2 == 1 && from < min(len(f.text), start+maxLine); {
		longer, after := lineEnd(f.text, from)
		if quotes += bytes.Count(f.text[from:longer], []byte{'"'}); quotes%2 == 0 {
			return longer, after
		}
		from = after
	}
	return end, next
}

func (f *Finder) row(columns []*Name, cells []span) (found bool) {
	next := f.next
	for i, cell := range cells {
		if columns[i] != nil {
			found = f.whole(columns[i], cell) || found
		}
	}
	f.next = next
	return found
}

// cells appends the parts of a line between delimiters, which do not count inside double quotes.
func (f *Finder) cells(cells []span, line span, delimiter string) []span {
	if delimiter == "  " {
		line = line.trim(f.text, blank)
	}
	text, start, quoted := f.text[:line.end], line.start, false
	for i := start; i < len(text); i++ {
		if text[i] == '"' && (quoted || skipBack(text, i, blank|quote) <= start) {
			quoted = !quoted
		} else if !quoted && text[i] == delimiter[0] && hasAt(text, i, delimiter) {
			cells = append(cells, span{start, i})
			if start = i + len(delimiter); delimiter == "  " {
				start = skip(text, start, blank)
			}
			i = start - 1
		}
	}
	return append(cells, span{start, line.end})
}
