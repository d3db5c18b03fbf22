package openapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/postern-mcp/postern/internal/wire"
)

// maxURLBytes is well above the 8 KiB that most servers take.
const maxURLBytes = 64 << 10

// draft is the parts of a request that its parameters fill.
type draft struct {
	path           map[string]string
	query, cookies []string
	header         http.Header
}

// request makes the one request that the arguments stand for. Its error tells the caller what to mend.
func (c *catalog) request(ctx context.Context, base *url.URL, op *operation, arguments wire.Object) (*http.Request, error) {
	d := draft{path: map[string]string{}, query: slices.Clone(op.query), header: http.Header{"Accept": {op.accept}}}
	for i := range op.parameters {
		p := &op.parameters[i]
		if value := arguments.Value(p.argument); value != nil {
			if err := c.place(&d, op, p, value); err != nil {
				return nil, fmt.Errorf("the argument %s %w", p.argument, err)
			}
		}
	}
	target, err := c.target(base, op, &d)
	if err != nil {
		return nil, err
	}
	var content []byte
	if value := arguments.Value(bodyArgument); op.body != nil && value != nil {
		var contentType string
		if content, contentType, err = op.body.encode(value, c.reserved, op.namesBeside(bodyArgument, inQuery)); err != nil {
			return nil, fmt.Errorf("the body %w", err)
		}
		d.header.Set("Content-Type", contentType)
	}
	if d.cookies != nil {
		d.header.Set("Cookie", strings.Join(d.cookies, "; "))
	}
	request, err := http.NewRequestWithContext(ctx, op.method, target, bytes.NewReader(content))
	if err != nil {
		return nil, errors.New("the arguments make no valid URL")
	}
	request.Header = d.header
	return request, nil
}

func (c *catalog) place(d *draft, op *operation, p *parameter, value []byte) error {
	if growth(value, len(p.name)) > maxGrowthBytes {
		return errGrowth
	}
	switch p.in {
	case inPath:
		d.path[p.name] = p.text(p.name, value, escape)
		return nil
	case inHeader:
		text := p.text(p.name, value, verbatim)
		if !httpguts.ValidHeaderFieldValue(text) {
			return errors.New("goes in a header, so it cannot have a line break or a control character")
		}
		d.header.Set(p.name, text)
		return nil
	}
	pairs := p.pairs(p.name, value, escape)
	// The keys of an exploded object become names of their own, which policy did not see as such.
	if wire.IsObject(value) && p.explode && p.kind != "deepObject" {
		taken := op.namesBeside(p.argument, inPath, inQuery, inCookie)
		for _, pair := range pairs {
			if c.reserved.has(p.in, pair.name) || taken[fold(pair.name)] {
				return errTakenKey(pair.name)
			}
		}
	}
	if p.in == inCookie {
		d.cookies = append(d.cookies, encodePairs(pairs)...)
	} else {
		d.query = append(d.query, encodePairs(pairs)...)
	}
	return nil
}

func errTakenKey(name string) error {
	return fmt.Errorf("cannot have the key %.100q, which would set a credential, the method or another argument", name)
}

// namesBeside returns the folded names of a form's fields, of the fixed query, and of the
// parameters in some places other than one argument's. Many servers read all these as one.
func (op *operation) namesBeside(argument string, places ...string) map[string]bool {
	taken := map[string]bool{}
	for _, p := range op.parameters {
		if p.argument != argument && slices.Contains(places, p.in) {
			taken[fold(p.name)] = true
		}
	}
	for _, pair := range op.query {
		key, _, _ := strings.Cut(pair, "=")
		taken[fold(unescape(key))] = true
	}
	if op.body != nil {
		for name := range op.body.fields {
			if !strings.Contains(strings.TrimSuffix(name, "[]"), "[") { // user[name] leaves room for user[bio]
				taken[fold(name)] = true
			}
		}
	}
	return taken
}

func (c *catalog) target(base *url.URL, op *operation, d *draft) (string, error) {
	segments := make([]string, len(op.segments))
	for i, s := range op.segments {
		segments[i] = s.fill(d.path)
		for _, name := range s.names {
			if d.path[name] == "" {
				return "", fmt.Errorf("{%s} is a part of the path, so it cannot be empty", name)
			}
			if hasDotSegment(segments[i]) {
				return "", fmt.Errorf(`{%s} is a part of the path, so neither it nor a part between its slashes can be "." or "..". Give the value without those`, name)
			}
		}
	}
	if len(d.path) > 0 {
		if err := c.checkDestination(op, segments); err != nil {
			return "", err
		}
	}
	if base.RawQuery != "" {
		d.query = append(d.query, base.RawQuery)
	}
	target := base.Scheme + "://" + base.Host + strings.TrimRight(base.EscapedPath(), "/") + "/" + strings.Join(segments, "/")
	if len(d.query) > 0 {
		target += "?" + strings.Join(d.query, "&")
	}
	if len(target) > maxURLBytes {
		return "", fmt.Errorf("the URL would have over %d KiB. Send fewer or shorter values", maxURLBytes>>10)
	}
	return target, nil
}

func isSlash(c rune) bool { return c == '/' || c == '\\' }

// hasDotSegment reads an escaped segment as a server might: a proxy and the app may each
// decode it, IIS takes \ for /, and Tomcat drops what follows a semicolon.
func hasDotSegment(escaped string) bool {
	for part := range strings.FieldsFuncSeq(escapedMarks.Replace(strings.ToLower(unescape(escaped))), isSlash) {
		if beforeMatrix, _, _ := strings.Cut(part, ";"); isDots(beforeMatrix) {
			return true
		}
	}
	return false
}

var escapedMarks = strings.NewReplacer("%2e", ".", "%2f", "/", "%5c", `\`, "%3b", ";")

// Rails and Django take /users/export.json for /users/export.
var formatSuffix = regexp.MustCompile(`(?i)\.(?:json|xml|csv|html)$`)

// spellingsOf returns a path with and without its format.
func spellingsOf(path []string) [][]string {
	last := len(path) - 1
	return [][]string{path, append(path[:last:last], formatSuffix.ReplaceAllString(path[last], ""))}
}

// checkDestination refuses values that spell another operation's path, which policy has not judged.
// Escaping does not prevent that: the id "export" needs none, and nginx, Flask and others decode %2F before they route.
func (c *catalog) checkDestination(op *operation, escaped []string) error {
	var asSent []string
	for _, segment := range escaped {
		if segment != "" {
			asSent = append(asSent, unescape(segment))
		}
	}
	decoded := strings.FieldsFunc(strings.Join(asSent, "/"), isSlash)
	if len(decoded) == 0 {
		decoded = []string{""}
	}
	moved := !slices.Equal(decoded, asSent)
	sentSpellings, decodedSpellings := spellingsOf(asSent), spellingsOf(decoded)
	for _, other := range c.byMethod[op.method] {
		if other.text != op.text && (other.outranks(&op.template) && slices.ContainsFunc(sentSpellings, other.fits) || moved && slices.ContainsFunc(decodedSpellings, other.fits)) {
			// It is not named, since it may be hidden from this caller.
			return errors.New("the path's arguments spell the path of another operation")
		}
	}
	return nil
}
