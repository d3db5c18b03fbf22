package mask

import (
	"bytes"
	"net/mail"
	"slices"
	"strings"
	"unique"

	"github.com/postern-mcp/postern/internal/mask/named"
)

// str masks a JSON string: whole, if its location says so, or else as a text.
func (r *reader) str(q quoted, at location) {
	r.pos = q.after
	raw, mark := r.src[q.start:q.end], len(r.edits)
	switch {
	case len(raw) == 0, at.shape.is(roleOpaque), at.shape.is(roleIcon) && bytes.HasPrefix(raw, []byte("data:")):
		return
	case at.shape.is(roleBinary):
		r.base64(r.decode(q), &at, r.level)
	case at.hide != hideNothing && !r.showsAddress(r.decode(q), at.hiddenAs):
		r.redactString(q, at.hiddenAs)
		return
	case at.name != nil && r.holds(at.name, r.decode(q)):
		r.redactString(q, unique.Make(at.name.Kind))
		return
	case r.isClear(q) && raw[0] != '[' && !mayBeBase64Text(raw):
		return
	case r.objectStart < 0 && r.arrayStart < 0 && !mayBeBase64Text(raw) && r.hasOnlyStems(q):
		return // it is in no JSON, so what the text gave as it is written still counts
	case r.isOneWord(q):
		r.mayName(q, raw)
		return
	default:
		text := r.decode(q)
		if r.text(text, &at, r.level) && !at.definition {
			r.mayName(q, text)
		}
		if at.shape.is(roleText) && len(r.edits) == mark {
			r.unmasked = text
		}
		if len(r.edits) > mark && mayBeBase64Text(text) && r.edits[mark].with != Placeholder && r.isCursor(q) {
			r.edits = r.edits[:mark]
		}
	}
	relocate(r.edits[mark:], r.src, q)
}

// hasOnlyStems reports whether a string that is not clear has no needles of patterns.
func (r *reader) hasOnlyStems(q quoted) bool {
	if !r.scanned || q.escaped || r.src[q.start] == '[' {
		return false
	}
	for _, h := range r.hits {
		if h.position >= q.end {
			break
		}
		if !r.secrets.patterns[h.pattern].isStem {
			return false
		}
	}
	return true
}

// isOneWord reports whether a string that is not clear is a name and no more, so that it can hide nothing.
func (r *reader) isOneWord(q quoted) bool {
	return q.end-q.start < shortestBase64 && r.hasOnlyStems(q) &&
		!slices.ContainsFunc(r.src[q.start:q.end], func(c byte) bool { return !isLetter(c) && c != '_' })
}

func (r *reader) holds(name *named.Name, value []byte) bool {
	return r.byNameAlone && r.level == 0 && name.Certain() || r.vocabulary.Holds(name, value)
}

// isCursor reports whether a string is for the app to read again, and so must keep the text in its base64.
func (r *reader) isCursor(q quoted) bool {
	return r.vocabulary != nil && r.isValueOfLastKey(q) && r.vocabulary.Lookup(r.src[r.lastKey.start:r.lastKey.end]).Cursor()
}

func (r *reader) redactString(q quoted, k kind) {
	if string(r.src[q.start:q.end]) != Placeholder {
		r.edits = append(r.edits, redact(q.start, q.end, k))
	}
}

// showsAddress reports whether an approver sees a value that a mask of no stated
// kind hides from clients. Nobody can approve a mail without its recipients.
func (w *walk) showsAddress(value []byte, k kind) bool {
	if !w.forApprover || k != kindPattern && k != kindKey && k != kindPath {
		return false
	}
	addresses, err := mail.ParseAddressList(string(value))
	for _, address := range addresses {
		if _, domain, _ := strings.Cut(address.Address, "@"); !strings.Contains(domain, ".") {
			return false
		}
	}
	return err == nil
}

// word masks a number, a boolean or a stray word. It becomes a string, so that the JSON stays valid.
func (r *reader) word(at location) {
	start := r.pos
	if r.src[start] == '\\' {
		r.skipEscape()
		return
	}
	r.pos = wordEnd(r.src, start)
	if at.hide == hideNothing && at.name == nil && at.nodes == nil && !r.secrets.fitsNumbers {
		return
	}
	var masked kind
	switch word := r.src[start:r.pos]; {
	case string(word) == "null":
		r.filtersAt(at) // many apps write an empty list so
	case at.shape.is(roleOpaque), at.definition:
	case at.hide == hideLeaves:
		masked = at.hiddenAs
	case word[0] != '-' && (word[0] < '0' || word[0] > '9'):
	case at.name != nil && at.name.TakesNumbers() && r.vocabulary.Holds(at.name, word):
		masked = unique.Make(at.name.Kind)
	case r.secrets.fitsNumbers && !r.isClear(quoted{start: start, end: r.pos}):
		var room [8]hit
		if found := r.secrets.find(word, r.secrets.hits(room[:0], word)); len(found) > 0 {
			masked = found[0].kind
		}
	}
	if masked != (kind{}) {
		r.edits = append(r.edits, edit{start, r.pos, quotedPlaceholder, masked})
	}
}
