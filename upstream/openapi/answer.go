package openapi

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

var (
	// These say where the next page or the new thing is, or when to come back.
	usefulHeader = regexp.MustCompile(`(?i)^(?:link|location|etag|last-modified|retry-after|content-range)$|total|pag(?:e|in)|cursor|-count$|next|has-?more|continuation|offset|rate-?limit`)
	secretHeader = regexp.MustCompile(`(?i)cookie|auth|secret|session|api-?key|[cx]srf|(?:access|refresh|subject)-token`)

	imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}
)

// answer makes a tool's result of the app's response.
type answer struct {
	*http.Response
	op             *operation
	limit          int
	basePathAdvice string
}

// result gives JSON as one object with the status, and any other body in a block before that.
// A body is given whole or not at all, since a mask cannot know half a secret.
func (a answer) result(ctx context.Context) (wire.Object, error) {
	length := a.ContentLength
	if a.Request.Method == http.MethodHead {
		length = 0
	}
	content, err := budget.ReadAnswer(ctx, a.Body, length, a.limit)
	if err == nil { // each form of the result holds it as text, and most as structuredContent too
		err = budget.Build(ctx, 6*int64(len(content)))
	}
	tooLarge := errors.Is(err, budget.ErrTooLarge)
	if err != nil && !tooLarge {
		return nil, fmt.Errorf("it answered HTTP %d, so the request arrived, but the answer broke off: %w", a.StatusCode, err)
	}
	// 303 is how a form says that it has done its work.
	failed := a.StatusCode >= http.StatusMultipleChoices && a.StatusCode != http.StatusNotModified && (a.StatusCode != http.StatusSeeOther || a.op.reads())
	head := wire.Object{}.With("status", wire.Int(a.StatusCode)).WithObject("headers", a.headers())
	if advice := a.advice(); advice != "" {
		head = head.With("note", wire.Quote(advice))
	}
	if len(content) == 0 && !tooLarge {
		return structured(failed, head), nil
	}
	withheld := fmt.Sprintf("The answer is larger than the %s that limits.response_bytes allows. Ask for less, such as a smaller page.", humanize.IBytes(uint64(a.limit)))
	if !tooLarge {
		forms := a.forms(failed, head, content)
		if at := slices.IndexFunc(forms, func(form wire.Object) bool { return sizeOf(form) <= a.limit }); at >= 0 {
			return forms[at], nil
		}
		if forms == nil {
			withheld = fmt.Sprintf("The answer is %s of binary data (%.100s), which cannot be checked for secrets and is not passed on.",
				humanize.IBytes(uint64(len(content))), mediaTypeOf(a.contentType(content)))
		}
	}
	// A write that has succeeded must not look like one to try again.
	if !failed && !a.op.reads() {
		withheld = "The request succeeded; do not repeat it. " + withheld
	}
	return structured(failed || a.op.reads(), head.With("note", wire.Quote(withheld))), nil
}

// forms returns the results that would carry the body, best first. Binary data has none.
func (a answer) forms(failed bool, head wire.Object, content []byte) []wire.Object {
	if sniffed := http.DetectContentType(content); slices.Contains(imageTypes, sniffed) && !utf8.Valid(content) {
		image := wire.Object{}.With("type", wire.Quote("image")).With("mimeType", wire.Quote(sniffed)).With("data", wire.Quote(base64.StdEncoding.EncodeToString(content)))
		return []wire.Object{toolResult(failed, image.Bytes(), textBlock(string(head.Bytes())))}
	}
	text, isText := decodeText(content, a.contentType(content))
	if !isText {
		return nil
	}
	if isJSON(a.contentType(content)) {
		if value := a.parseJSON(text); value != nil {
			whole := structured(failed, head.With("body", value))
			return []wire.Object{whole, whole.Without("structuredContent")}
		}
	}
	return []wire.Object{toolResult(failed, textBlock(string(a.withoutCredentials(text))), textBlock(string(head.Bytes())))}
}

// parseJSON masks after escapes such as \/ are undone. That may break the JSON, as where a token was a number.
func (a answer) parseJSON(text []byte) []byte {
	value := wire.ParseValue(text)
	if masked := a.withoutCredentials(value); !bytes.Equal(masked, value) {
		return wire.ParseValue(masked)
	}
	return value
}

// withoutCredentials masks the changing ones that went with this request, which the proxy may not know.
func (a answer) withoutCredentials(text []byte) []byte {
	for _, secret := range upstream.SecretsOf(a.Response) {
		for _, spelling := range []string{secret, escape(secret)} {
			if spelling != "" && bytes.Contains(text, []byte(spelling)) {
				text = bytes.ReplaceAll(text, []byte(spelling), []byte(wire.Placeholder))
			}
		}
	}
	return text
}

func (a answer) contentType(content []byte) string {
	if declared := a.Header.Get("Content-Type"); declared != "" {
		return declared
	}
	return http.DetectContentType(content)
}

// decodeText returns UTF-8, which is what the masks read.
func decodeText(content []byte, contentType string) (text []byte, isText bool) {
	_, parameters, _ := mime.ParseMediaType(contentType) // a flawed one names no charset
	charset, err := htmlindex.Get(parameters["charset"])
	if err != nil || charset == unicode.UTF8 {
		charset = encoding.Nop
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(charset.NewDecoder()), content)
	declaredText := strings.HasPrefix(mediaTypeOf(contentType), "text/") || isJSON(contentType)
	isText = err == nil && bytes.IndexByte(text, 0) < 0 && (utf8.Valid(text) || declaredText && strings.HasPrefix(http.DetectContentType(text), "text/"))
	return bytes.ToValidUTF8(text, []byte("\ufffd")), isText
}

func (a answer) headers() (shown wire.Object) {
	for _, name := range slices.Sorted(maps.Keys(a.Header)) {
		wanted := usefulHeader.MatchString(name) || slices.Contains(a.op.answerHeaders, name) ||
			a.op.method == http.MethodHead && strings.HasPrefix(name, "Content-") || name == "Allow"
		if wanted && !secretHeader.MatchString(name) {
			value := bytes.ToValidUTF8(a.withoutCredentials([]byte(strings.Join(a.Header[name], ", "))), []byte("\ufffd"))
			shown = append(shown, wire.Object{}.With(strings.ToLower(name), wire.AppendQuote(nil, value))...)
		}
	}
	return shown
}

func (a answer) advice() string {
	switch status := a.StatusCode; {
	case status == http.StatusUnauthorized:
		return "The app wants a credential, or refused the one that Postern sent. Check the credentials in the upstream's configuration."
	case status == http.StatusNotFound:
		return a.basePathAdvice
	case status/100 == 3 && status != http.StatusNotModified:
		return "The redirect was not followed, since it leaves the app's origin, changes the method or goes round in a circle."
	}
	return ""
}

func sizeOf(result wire.Object) (size int) {
	for _, member := range result {
		size += len(member.Value)
	}
	return size
}

func structured(failed bool, value wire.Object) wire.Object {
	encoded := value.Bytes()
	return toolResult(failed, textBlock(string(encoded))).With("structuredContent", encoded)
}

func toolResult(failed bool, blocks ...[]byte) wire.Object {
	result := wire.Object{}.With("content", wire.Array(blocks))
	if failed {
		result = result.With("isError", jsonBool(true))
	}
	return result
}

func textBlock(text string) []byte {
	return wire.Object{}.With("type", wire.Quote("text")).With("text", wire.Quote(text)).Bytes()
}
