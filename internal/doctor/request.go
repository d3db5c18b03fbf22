package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

const (
	maxDocumentBytes = 1 << 20
	maxRedirects     = 5
)

// answer is a response, with the start of its body unless that is a stream.
type answer struct {
	status    int
	header    http.Header
	mediaType string
	body      []byte
}

func readAnswer(response *http.Response) (*answer, error) {
	defer response.Body.Close()
	a := &answer{status: response.StatusCode, header: response.Header}
	a.mediaType, _, _ = mime.ParseMediaType(response.Header.Get("Content-Type")) // a bad one counts as none
	var err error
	if a.mediaType != "text/event-stream" {
		a.body, err = io.ReadAll(io.LimitReader(response.Body, maxDocumentBytes))
	}
	return a, err
}

// String gives the status, and what the server said unless that is a web page.
func (a *answer) String() string {
	status := strings.TrimSpace(strconv.Itoa(a.status) + " " + http.StatusText(a.status))
	if said := strings.TrimSpace(string(a.body)); said != "" && a.mediaType != "text/html" {
		return status + " (" + said + ")"
	}
	return status
}

// send follows no redirect.
func (e *exam) send(ctx context.Context, method, address, body string, header http.Header) (*answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
	if err != nil {
		return nil, withoutURL(err)
	}
	request.Header = header
	header.Set("User-Agent", "postern-doctor/"+e.Version)
	response, err := e.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	return readAnswer(response)
}

func withoutURL(err error) error {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		return inner.Err
	}
	return err
}

// withoutRedirects returns a client for the libraries that send credentials.
func withoutRedirects(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// document fetches a public JSON object. Where there is none, its problem is missing.
func (e *exam) document(ctx context.Context, address string, missing *problem) ([]byte, *trouble) {
	for range maxRedirects {
		if t := e.usable(address); t != nil {
			return nil, t
		}
		a, err := e.send(ctx, http.MethodGet, address, "", http.Header{"Accept": {"application/json"}})
		switch {
		case err != nil:
			return nil, fetchFailed.with("%s could not be fetched: %v.", address, err)
		case a.status/100 == 3:
			address = resolve(address, a.header.Get("Location"))
			continue
		case a.status == http.StatusUnauthorized || a.status == http.StatusForbidden:
			return nil, metadataClosed.with("%s answered %v.", address, a)
		case a.status >= 500 || a.status == http.StatusTooManyRequests:
			return nil, fetchFailed.with("%s answered %v.", address, a)
		case a.status != http.StatusOK:
			return nil, missing.with("%s answered %v.", address, a)
		case json.Unmarshal(a.body, new(struct{})) != nil:
			return nil, metadataNotJSON.with("%s answered with %q, and not with a JSON object of 1 MiB at most.", address, a.mediaType)
		}
		return a.body, nil
	}
	return nil, fetchFailed.with("%s redirects again and again.", address)
}

func resolve(base, reference string) string {
	if u, ok := parseURL(base); ok {
		if next, err := u.Parse(reference); err == nil {
			return next.String()
		}
	}
	return reference
}

// firstDocument decodes the first of several URLs that has a document. Failing
// that, it returns the most telling trouble.
func (e *exam) firstDocument(ctx context.Context, urls []string, missing *problem, into any) (telling *trouble) {
	for _, address := range urls {
		text, t := e.document(ctx, address, missing)
		if t == nil {
			if telling != nil && telling.problem == metadataNotJSON {
				e.warn(metadataNotJSON, "%s Clients that look there first give up.", telling.message)
			}
			if err := json.Unmarshal(text, into); err != nil {
				return metadataNotJSON.with("%s has a field of the wrong type: %v.", address, err)
			}
			return nil
		}
		if telling == nil || telling.problem == missing && t.problem != missing {
			telling = t
		}
	}
	return telling
}
