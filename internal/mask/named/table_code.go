package named

import "bytes"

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
		f.listEnd = list.end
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
