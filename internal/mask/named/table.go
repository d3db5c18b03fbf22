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
	follower := at(text, skip(text, after, blank))
	if !oneOf(follower, ",;|)\r\n<\xe2") && at(text, after) != '\t' && !hasAt(text, after, "  ") || where.start < f.tableEnd {
		return false
	}
	if hasAt(text, after, "</th>") {
		return f.htmlTable(where)
	}
	if oneOf(follower, ",)") && f.sqlTable(where) {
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
	if end-start > maxLine || text[start] == '\t' || oneOf(text[end-1], "{(),;") || bytes.IndexByte(text[start:end], '=') >= 0 {
		return false
	}
	for _, delimiter := range []string{"|", "│", ",", ";", "\t", "  "} {
		if !bytes.Contains(text[start:end], []byte(delimiter)) {
			continue
		}
		if header := f.cells(nil, span{start, end}, delimiter); len(header) > 1 {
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
		if len(heading) == 0 && (ruled || i == 0) {
			continue
		}
		if len(heading) == 0 || len(heading) > 48 || i > 0 && only(heading, digit) || bytes.ContainsAny(heading, "{}[]<>:;*&!") || hasAt(heading, 0, "//") || heading[len(heading)-1] == '.' && len(heading) > 4 ||
			bytes.Count(heading, []byte(" ")) > 3 ||
			bytes.Count(heading, []byte("(")) != bytes.Count(heading, []byte(")")) {
			return false
		}
	}
	if ruled {
		_, next := lineEnd(f.text, line.end)
		end, _ := lineEnd(f.text, next)
		if isRule(f.text[next:end]) {
			return true
		}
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
	for longer, after := end, next; quotes%2 == 1 && after < min(len(f.text), start+maxLine); {
		from := after
		longer, after = lineEnd(f.text, from)
		if quotes += bytes.Count(f.text[from:longer], []byte{'"'}); quotes%2 == 0 {
			return longer, after
		}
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

// sqlTable masks the rows of INSERT … (a, b) VALUES (…), and of pg_dump's COPY … (a, b) FROM stdin.
func (f *Finder) sqlTable(where span) bool {
	text := f.text
	inList := func(i int) bool {
		return uint(i) < uint(len(text)) && (is(text[i], identifier|space|quote) || oneOf(text[i], ",[]"))
	}
	list := where
	for inList(list.end) && list.end-where.end < maxLine {
		list.end++
	}
	i := skip(text, list.end+1, space)
	copies, inserts := hasAt(text, i, "FROM stdin;"), bytes.EqualFold(text[min(i, len(text)):skip(text, min(i, len(text)), letter)], []byte("values"))
	if at(text, list.end) != ')' || !copies && !inserts {
		if list.end-where.end >= maxLine {
			f.tableEnd = list.end
		}
		return false
	}
	for inList(list.start-1) && where.start-list.start < maxLine {
		list.start--
	}
	columns := f.columns(f.cells(nil, list, ","))
	if f.tableEnd = list.end; copies {
		_, next := lineEnd(text, i)
		return f.rows(columns, next, "\t")
	}
	for i = skip(text, i+len("values"), space); at(text, i) == '('; i = skip(text, i+1, space) {
		if i = skip(text, f.tuple(columns, i+1), space); at(text, i) != ',' {
			break
		}
	}
	f.tableEnd = i
	return true
}

// tuple masks the string literals of one row of VALUES, and returns the position after it.
func (f *Finder) tuple(columns []*Name, i int) int {
	for column, depth := 0, 0; i < len(f.text); i++ {
		switch c := f.text[i]; {
		case c == '\'' || c == '"':
			start := i
			for i++; i < len(f.text) && (f.text[i] != c || at(f.text, i+1) == c); i++ {
				if f.text[i] == '\\' || f.text[i] == c {
					i++
				}
			}
			if i < len(f.text) && column < len(columns) && (depth == 0 || f.text[start-1] == '(') {
				f.row(columns[column:], []span{{start + 1, i}})
			}
		case c == '(':
			depth++
		case c == ')' && depth == 0:
			return i + 1
		case c == ')':
			depth--
		case c == ',' && depth == 0:
			column++
		}
	}
	return len(f.text)
}

// htmlTable masks the rows below a <th> that holds a name.
func (f *Finder) htmlTable(where span) (found bool) {
	from := max(0, where.start-maxLine)
	n := bytes.LastIndex(f.text[from:where.start], []byte("<tr"))
	if n < 0 {
		f.tableEnd = where.end + maxLine
		return false
	}
	var columns []*Name
	var cells []span
	opened := from + n
	for i := opened; i < len(f.text) && !hasAt(f.text, i, "</table"); i, f.tableEnd = i+1, i {
		switch {
		case f.text[i] == '>' && !hasAt(f.text, skip(f.text, i+1, space), "<"):
			opened = i + 1
		case hasAt(f.text, i, "</td>"), hasAt(f.text, i, "</th>"):
			cells = append(cells, span{opened, opened + bytes.IndexByte(f.text[opened:], '<')})
			opened = i
		case hasAt(f.text, i, "</tr>"):
			if columns == nil {
				columns = f.columns(cells)
			} else if len(cells) == len(columns) {
				found = f.row(columns, cells) || found
			}
			cells = cells[:0]
		}
	}
	return found
}
