package kanna

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"path"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	defaultFileBytes = 64 << 10
	maxAnswerBytes   = 1 << 20
	maxSecretBytes   = 16 << 10 // read past a cut, to see whether it falls inside a secret
)

// webRequest is a request to one of Kanna's HTTP routes.
type webRequest struct {
	method  string
	project group  // if the route is a project's: one that Kanna has listed, so its id cannot lead elsewhere
	route   string // escaped already
	header  http.Header
	body    []byte
	limit   int // of the answer's bytes to read
}

type webAnswer struct {
	status int
	header http.Header
	length int64 // of the whole body, or -1
	body   []byte
}

func (r webRequest) path() string {
	if r.project.ProjectID == "" {
		return "/api/" + r.route
	}
	return "/api/projects/" + url.PathEscape(r.project.ProjectID) + "/" + r.route
}

func (c *client) do(ctx context.Context, r webRequest) (webAnswer, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	response, err := c.session.with(ctx, func(header http.Header) (*http.Response, error) {
		request, err := http.NewRequestWithContext(ctx, r.method, c.origin+r.path(), bytes.NewReader(r.body))
		if err != nil {
			return nil, err
		}
		request.Header = header
		maps.Copy(header, r.header)
		response, err := c.web.Do(request)
		if err != nil {
			return nil, unreachable(c.origin, err)
		}
		return response, nil
	})
	if err != nil {
		return webAnswer{}, err
	}
	defer response.Body.Close()
	// Kanna ignores Range, so the cap is kept here.
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(cmp.Or(r.limit, maxAnswerBytes))))
	if err != nil {
		return webAnswer{}, fmt.Errorf("the answer from Kanna broke off: %w", err)
	}
	return webAnswer{response.StatusCode, response.Header, response.ContentLength, body}, nil
}

// json returns the answer of a route that speaks JSON. An unknown route answers with the web app.
func (a webAnswer) json() (jsontext.Value, error) {
	var body object
	if json.Unmarshal(a.body, &body) != nil {
		return nil, fmt.Errorf("this Kanna does not serve the request (HTTP %d, and no JSON)", a.status)
	}
	if a.status >= http.StatusMultipleChoices {
		return nil, refusal(cmp.Or(body.text("error"), "HTTP "+strconv.Itoa(a.status)))
	}
	return a.body, nil
}

func (c *client) doJSON(ctx context.Context, r webRequest) (jsontext.Value, error) {
	answer, err := c.do(ctx, r)
	if err != nil {
		return nil, err
	}
	return answer.json()
}

type file struct {
	Path        string  `json:"path"`
	ContentType string  `json:"contentType"`
	Size        int64   `json:"size"`
	Truncated   bool    `json:"truncated"`
	Text        *string `json:"text,omitzero"`
	Base64      []byte  `json:"base64,omitzero"`
}

func (c *call) readFile(ctx context.Context, args object) (any, error) {
	in := struct {
		ProjectID string  `json:"projectId"`
		Path      string  `json:"path"`
		MaxBytes  float64 `json:"maxBytes"`
	}{MaxBytes: defaultFileBytes}
	if err := args.into(&in); err != nil {
		return nil, err
	}
	project, err := c.project(ctx, in.ProjectID)
	if err != nil {
		return nil, err
	}
	// An agent names files by their absolute paths. Policy takes the folder off in the same way.
	relative := strings.TrimPrefix(in.Path, strings.TrimSuffix(project.LocalPath, "/")+"/")
	name, limit := path.Clean(strings.ReplaceAll(relative, `\`, "/")), int(in.MaxBytes)
	if !fs.ValidPath(name) || name == "." {
		return nil, fmt.Errorf("path must name a file inside the project's folder %s, such as src/main.go", project.LocalPath)
	}
	if err := c.checkLinks(project.LocalPath, name); err != nil {
		return nil, err
	}
	answer, err := c.client.do(ctx, webRequest{method: http.MethodGet, project: project, route: "files/" + url.PathEscape(name) + "/content", limit: limit + maxSecretBytes})
	if err != nil {
		return nil, err
	}
	if answer.status != http.StatusOK {
		_, err := answer.json()
		return nil, fmt.Errorf("reading %s: %w", clip(name, 300), cmp.Or(err, error(refusal("HTTP "+strconv.Itoa(answer.status)))))
	}
	f := file{Path: name, ContentType: answer.header.Get("Content-Type"), Size: max(answer.length, int64(len(answer.body))), Truncated: len(answer.body) > limit}
	data := answer.body[:min(len(answer.body), limit)]
	whole := len(data)
	for f.Truncated && whole > 0 && whole > limit-utf8.UTFMax && !utf8.RuneStart(answer.body[whole]) {
		whole-- // the cap fell inside a character
	}
	switch {
	case utf8.Valid(data[:whole]) && !bytes.ContainsRune(data, 0):
		f.Text = new(c.cutOutsideSecrets(string(answer.body), whole))
	case c.hasSecret(answer.body):
		return nil, fmt.Errorf("%s is not UTF-8 text and seems to hold a secret, which masks cannot reach in base64; read it on Kanna's host", clip(name, 300))
	default:
		f.Base64 = data
	}
	return f, nil
}

// cutOutsideSecrets returns the text up to end or, since half a secret matches no mask, up to an earlier point.
func (c *call) cutOutsideSecrets(text string, end int) string {
	mask := c.options.Mask
	if mask == nil || end == len(text) {
		return text[:end]
	}
	masked := mask(text)
	for back := 1; end > 0 && !strings.HasPrefix(masked, mask(text[:end])); back *= 2 {
		for end = max(end-back, 0); end > 0 && !utf8.RuneStart(text[end]); {
			end--
		}
	}
	return text[:end]
}

func (c *call) hasSecret(data []byte) bool {
	text := strings.ToValidUTF8(string(data), "\n")
	text += "\n" + strings.ReplaceAll(text, "\x00", "") // what ASCII there is in UTF-16
	return c.options.Mask != nil && c.options.Mask(text) != text
}

func (c *call) listPaths(ctx context.Context, params object) (any, error) {
	project, err := c.project(ctx, params.text("projectId"))
	if err != nil {
		return nil, err
	}
	query := url.Values{"query": {params.text("query")}}
	if limit, ok := params["limit"]; ok {
		query.Set("limit", limit.String())
	}
	return c.client.doJSON(ctx, webRequest{method: http.MethodGet, project: project, route: "paths?" + query.Encode()})
}

func (c *call) deleteUpload(ctx context.Context, params object) (any, error) {
	name := params.text("storedName")
	if !isFileName(name) {
		return nil, errors.New("storedName must be the name of a file in .kanna/uploads, without a folder")
	}
	project, err := c.project(ctx, params.text("projectId"))
	if err != nil {
		return nil, err
	}
	if err := c.checkLinks(project.LocalPath, uploadFolder); err != nil {
		return nil, err
	}
	result, err := c.client.doJSON(ctx, webRequest{method: http.MethodDelete, project: project, route: "uploads/" + url.PathEscape(name)})
	if err != nil {
		return nil, err
	}
	return result, failed("upload.delete", result)
}

const uploadFolder = ".kanna/uploads"

func isFileName(name string) bool {
	return fs.ValidPath(name) && name != "." && len(name) <= 255 && !strings.ContainsAny(name, `/\`) && !strings.ContainsFunc(name, unicode.IsControl)
}

// upload offers the file by tus, which later versions speak, and sends a
// multipart form if nothing takes up the offer.
func (c *call) upload(ctx context.Context, args object) (any, error) {
	name, contentType := args.text("fileName"), cmp.Or(args.text("contentType"), "application/octet-stream")
	if !isFileName(name) {
		return nil, errors.New("fileName must be a file's name of up to 255 bytes, without a folder")
	}
	if strings.ContainsFunc(contentType, unicode.IsControl) {
		return nil, errors.New("contentType must be a media type, such as text/plain")
	}
	content, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(args.text("contentBase64"), "=\r\n"))
	if err != nil {
		return nil, fmt.Errorf("contentBase64 must be standard base64: %w", err)
	}
	project, err := c.project(ctx, args.text("projectId"))
	if err != nil {
		return nil, err
	}
	if err := c.checkLinks(project.LocalPath, uploadFolder); err != nil {
		return nil, err
	}

	encoded := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	offer := webRequest{method: http.MethodPost, project: project, route: "uploads/tus", header: http.Header{
		"Tus-Resumable":   {"1.0.0"},
		"Upload-Length":   {strconv.Itoa(len(content))},
		"Upload-Metadata": {"filename " + encoded(name) + ",filetype " + encoded(contentType)},
	}}
	answer, err := c.client.do(ctx, offer)
	switch {
	case err != nil:
		return nil, err
	case answer.status == http.StatusCreated && len(content) == 0:
		return answer.json()
	case answer.status == http.StatusCreated:
		return c.finishTus(ctx, offer, answer.header.Get("Location"), content)
	case answer.header.Get("Tus-Resumable") != "":
		return answer.json()
	case len(content) == 0: // it would only say "Upload failed"
		return nil, errors.New("this Kanna cannot store an empty file; give contentBase64 at least one byte")
	}

	var form bytes.Buffer
	writer := multipart.NewWriter(&form)
	part, _ := writer.CreatePart(textproto.MIMEHeader{ // a buffer takes every write
		"Content-Disposition": {multipart.FileContentDisposition("files", name)},
		"Content-Type":        {contentType},
	})
	_, _ = part.Write(content)
	writer.Close()
	return c.client.doJSON(ctx, webRequest{
		method: http.MethodPost, project: project, route: "uploads", body: form.Bytes(),
		header: http.Header{"Content-Type": {writer.FormDataContentType()}},
	})
}

func (c *call) finishTus(ctx context.Context, offer webRequest, location string, content []byte) (any, error) {
	// Only the upload's id is taken from the location, so the cookie goes nowhere else.
	_, id, _ := strings.Cut(location, offer.path()+"/")
	if !isFileName(id) {
		return nil, errors.New("this Kanna named an unexpected address for the upload")
	}
	return c.client.doJSON(ctx, webRequest{
		method: http.MethodPatch, project: offer.project, route: offer.route + "/" + url.PathEscape(id), body: content,
		header: http.Header{"Tus-Resumable": {"1.0.0"}, "Upload-Offset": {"0"}, "Content-Type": {"application/offset+octet-stream"}},
	})
}
