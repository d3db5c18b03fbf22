package named

import "bytes"

// maxElement is the length in bytes of the longest secret in an element.
const maxElement = 16 << 10

// element masks the text of <password>x</password>, or of <property name="password">x</property>.
func (f *Finder) element(name *Name, where span) bool {
	text := f.text
	tag := where.start
	if at(text, tag-1) == ':' {
		tag = skipBack(text, tag-1, nameByte)
	}
	if at(text, tag-1) != '<' && (!is(at(text, where.end), quote) || !f.v.IsNameField(f.fieldBefore(where))) {
		return false
	}
	n := bytes.IndexAny(text[where.end:min(len(text), where.end+reach)], "<>\n")
	if n < 0 || text[where.end+n] != '>' || text[where.end+n-1] == '/' {
		return false
	}
	start, closer := where.end+n+1, "</"
	if hasAt(text, start, "<![CDATA[") {
		start += len("<![CDATA[")
		closer = "]]>"
	}
	n = bytes.IndexByte(text[start:min(len(text), start+maxElement)], closer[0])
	if closer != "</" { // CDATA may hold a bracket
		n = bytes.Index(text[start:min(len(text), start+maxLine)], []byte(closer))
	}
	return n > 0 && hasAt(text, start+n, closer) && f.whole(name, span{start, start + n})
}

// fieldBefore returns the key whose value is the name: the "key" of key="db/password".
func (f *Finder) fieldBefore(where span) []byte {
	i := where.start
	for oneOf(at(f.text, i-1), "/:") && !is(at(f.text, i-2), quote) && where.start-i < MaxName {
		i = skipBack(f.text, i-1, nameByte)
	}
	end := i
	for i-end < 8 && oneOf(at(f.text, end-1), "\"'=:> \\") {
		end--
	}
	if string(f.text[end:i]) == " " {
		return nil
	}
	return f.text[skipBack(f.text, end, nameByte):end]
}

// paired masks the value of a pair whose name is a value too, in either order:
// key="password" value="x", or name: PASSWORD above value: x.
func (f *Finder) paired(name *Name, where span) {
	text := f.text
	if c := at(text, where.end); !is(c, quote|lineBreak) && !oneOf(c, `<,\`) && !hasAt(text, where.end, " #") {
		return
	}
	field := f.fieldBefore(where)
	if !f.v.IsNameField(field) {
		return
	}
	inElement := at(text, where.end) == '<'
	for i, end := f.recordStart(where, inElement), min(len(text), where.end+reach); i < end; i++ {
		later := i >= where.end
		switch c := text[i]; {
		case later && (c == '}' || c == '>' && !inElement && !hasAt(text, skip(text, i+1, space), "<value") || c == '\n' && f.startsRecord(i+1)):
			return
		case is(c, identifier):
			word := span{i, skip(text, i, nameByte)}
			i = word.end - 1
			before, sign := at(text, word.start-1), at(text, skip(text, f.closeName(word.end), blank))
			switch {
			case before == '/' || !oneOf(sign, "=:>"):
			case f.v.IsValueField(word.of(text)), inElement && before == '<' && string(word.of(text)) == "string":
				f.assigned(name, word)
				return
			case later && bytes.Equal(word.of(text), field):
				return
			}
		}
	}
}

// recordStart returns where the object, tag or list item around a name starts, or else the name's end.
func (f *Finder) recordStart(where span, inElement bool) int {
	for i := where.start - 1; i >= max(0, where.start-reach) && !inElement && !oneOf(f.text[i], "}>"); i-- {
		if c := f.text[i]; c == '{' || c == '<' || c == '-' && at(f.text, i+1) == ' ' && is(at(f.text, i-1), space) {
			return i
		}
	}
	return where.end
}

// startsRecord reports whether the line at i is empty or opens a list's next item.
func (f *Finder) startsRecord(i int) bool {
	i = skip(f.text, i, blank)
	return hasAt(f.text, i, "- ") || is(at(f.text, i), lineBreak)
}

// maxBlocks is how many indented blocks are read inside each other.
const maxBlocks = 4

// block masks what is indented below a name in YAML: a scalar, a list or a mapping.
func (f *Finder) block(name *Name, where span, scalar bool) bool {
	for len(f.blocks) > 0 && f.blocks[len(f.blocks)-1] <= where.start {
		f.blocks = f.blocks[:len(f.blocks)-1]
	}
	start := lineStart(f.text, where.start, reach)
	if leads, _ := f.leadsLine(where); !leads || len(f.blocks) == maxBlocks {
		return false
	}
	found, next := len(f.Found), f.next
	f.blocks = append(f.blocks, f.indented(where.end, where.start-start, func(key, value span) {
		switch {
		case scalar && key.start == key.end:
			f.whole(name, value)
		case key.start == key.end && value.end == until(f.text, value.start, space) && !oneOf(f.text[value.end-1], ",;)"):
			if f.standsOut(value.of(f.text), f.v.grade(value.of(f.text))) {
				f.whole(name, value)
			}
		case key.start < key.end:
			if member := f.v.Member(name, key.of(f.text)); member != nil && member.written != string(key.of(f.text)) {
				f.whole(member, value)
			}
		}
	}))
	f.next = next
	return len(f.Found) > found
}

// indented visits the lines after the one that holds i, while they are indented
// past a column, and returns their end. A line without a key has an empty one.
func (f *Finder) indented(i, column int, visit func(key, value span)) int {
	text := f.text
	for _, i = lineEnd(text, i); i < len(text); {
		end, next := lineEnd(text, i)
		line := span{i, end}.trim(text, blank)
		item := hasAt(text, line.start, "- ")
		if depth := line.start - i; line.start < line.end && (depth < column || depth == column && !item) {
			break
		}
		if item {
			line.start = min(line.start+2, line.end)
		}
		if n := bytes.Index(line.of(text), []byte(" #")); n >= 0 {
			line.end = line.start + n
		}
		key := span{line.start, skip(text[:line.end], line.start, nameByte|quote)}
		if at(text, key.end) == ':' && is(at(text, key.end+1), space) {
			line.start = min(key.end+1, line.end)
		} else {
			key.end = key.start
		}
		if line.start < line.end && text[line.start] != '#' {
			visit(key.trim(text, quote), line)
		}
		i = next
	}
	return i
}

// IsManifestKind reports whether a key and its value mark a Kubernetes Secret.
func IsManifestKind(key, value []byte) bool {
	return string(key) == "kind" && string(value) == "Secret"
}

// IsManifestData reports whether a key of a Kubernetes Secret holds its values, which may have any names.
func IsManifestData(key []byte) bool { return string(key) == "data" || string(key) == "stringData" }

// manifest masks the values of a Kubernetes Secret in YAML. They may come before its kind.
func (f *Finder) manifest(name *Name, where span) {
	text := f.text
	if name.written != "Secret" || where.start < f.yamlEnd || !IsManifestKind(f.fieldBefore(where), where.of(text)) {
		return
	}
	start := lineStart(text, where.start, reach)
	if start < 0 {
		return
	}
	column := skip(text, start, blank|joiner) - start
	outside := func(line int) bool {
		depth := skip(text, line, blank) - line
		return hasAt(text, line, "---") || depth < column && !is(at(text, line+depth), lineBreak)
	}
	for start > f.yamlEnd && !outside(start) {
		start = bytes.LastIndexByte(text[:start-1], '\n') + 1
	}
	for i := start; i < len(text) && (i == start || !outside(i)); i = f.yamlEnd {
		_, f.yamlEnd = lineEnd(text, i)
		key := span{i + column, skip(text, i+column, letter)}
		if key.end < f.yamlEnd && IsManifestData(key.of(text)) {
			next, anything := f.next, name.Anything()
			f.yamlEnd = f.indented(key.end, column, func(_, value span) { f.whole(anything, value) })
			f.next = next
		}
	}
}
