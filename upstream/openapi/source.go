package openapi

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/postern-mcp/postern/upstream/openapi/internal/tree"
)

const (
	// MaxDocumentBytes is the size of the largest document that is read.
	MaxDocumentBytes = 64 << 20

	fetchTimeout = 30 * time.Second
	freshFor     = 5 * time.Minute
)

// FetchError says that a document's URL gave none.
type FetchError struct{ error }

// source keeps the catalog of the app's document.
type source struct {
	options Options // without the document
	base    *url.URL
	client  *client

	current  atomic.Pointer[edition]
	fetching singleflight.Group
}

// edition is one reading of the document.
type edition struct {
	*catalog
	sum     [sha256.Size]byte
	checked time.Time
}

func newSource(base *url.URL, client *client, options Options) (*source, error) {
	document := options.Document
	options.Document, options.Log = nil, options.Log.With("upstream", options.Name)
	s := &source{options: options, base: base, client: client}
	if options.DocumentURL != "" {
		return s, nil
	}
	var tools *catalog
	var err error
	if options.Routes != nil {
		tools, err = newCatalog(documentOf(options.Routes), base, &options)
	} else {
		tools, err = s.read(document)
	}
	s.current.Store(&edition{catalog: tools})
	return s, err
}

func (s *source) read(data []byte) (*catalog, error) {
	document, err := parseDocument(data)
	if err != nil {
		return nil, fmt.Errorf("its document cannot be used: %w", err)
	}
	return newCatalog(document, s.base, &s.options)
}

func parseDocument(data []byte) (*tree.Node, error) {
	if len(data) > MaxDocumentBytes {
		return nil, fmt.Errorf("it has over %d MiB. Cut it down to the operations that you need", MaxDocumentBytes>>20)
	}
	document, err := tree.Parse(data)
	switch {
	case err == nil && (document.Get("openapi").Text() != "" || document.Get("swagger").Text() != ""):
		return document, nil
	case mediaTypeOf(http.DetectContentType(data)) == "text/html":
		return nil, errors.New("it is a web page. Give the JSON or YAML file that the page shows, often /openapi.json or /swagger.json")
	case err != nil:
		return nil, err
	}
	return nil, errors.New("it has no `openapi` or `swagger` key. Give a Swagger 2.0 or OpenAPI 3 document")
}

// catalog fetches a document that has a URL when there is none yet. Only a list looks for a newer
// one, since the proxy judges each call by the last list, and must see an operation change before it runs.
func (s *source) catalog(ctx context.Context, listing bool) (*catalog, error) {
	if last := s.current.Load(); last != nil && (s.options.DocumentURL == "" || !listing || time.Since(last.checked) < freshFor) {
		return last.catalog, nil
	}
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case fetched := <-s.fetching.DoChan("", func() (any, error) { return s.refresh() }):
		if fetched.Err != nil {
			return nil, fetched.Err
		}
		next := fetched.Val.(*edition)
		s.current.Store(next)
		return next.catalog, nil
	}
}

// refresh keeps the last edition if the new one cannot be had.
func (s *source) refresh() (*edition, error) {
	data, err := s.fetch()
	if err != nil {
		err = FetchError{err}
	}
	last, next := s.current.Load(), &edition{sum: sha256.Sum256(data), checked: time.Now()}
	if err == nil && (last == nil || last.sum != next.sum) {
		if next.catalog, err = s.read(data); err == nil {
			return next, nil
		}
	}
	if last == nil {
		return nil, err
	}
	if err != nil {
		s.options.Log.Warn("the document could not be read again, so the last one stays in use", "cause", s.options.Mask(err.Error()))
	}
	return &edition{last.catalog, last.sum, next.checked}, nil
}

// fetch serves all who wait, so it has no caller's context or credential.
func (s *source) fetch() ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.options.DocumentURL, nil)
	if err != nil {
		return nil, errors.New("its document's URL is not valid")
	}
	request.Header.Set("Accept", "application/json, application/yaml;q=0.9, */*;q=0.8")
	response, err := s.client.do(request)
	if err != nil {
		return nil, fmt.Errorf("its document could not be fetched: %w", err)
	}
	defer response.Body.Close()
	mend := "Check the URL under document"
	switch status := response.StatusCode; {
	case status == http.StatusOK:
		data, err := io.ReadAll(io.LimitReader(response.Body, MaxDocumentBytes+1))
		if err != nil {
			return nil, fmt.Errorf("its document broke off: %w", err)
		}
		return data, nil
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		mend = "Check the upstream's credentials, which go only to the origin of url, or save the document as a file"
	case status < http.StatusBadRequest:
		mend = "Give the URL that it redirects to"
	}
	return nil, fmt.Errorf("the request for its document got HTTP %d. %s", response.StatusCode, mend)
}
