package policybundle

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/policy"
)

const (
	downloadTimeout = 30 * time.Second
	maxRedirects    = 5
)

var errUnchanged = errors.New("the bundle has not changed")

// download asks for the bundle, unless it still has the tag. Its errors leave out the URL, whose query may be secret.
func download(ctx context.Context, from *config.Bundle, etag string) (archive []byte, newTag string, err error) {
	roots, err := config.ReadRoots(from.CAFile)
	if err != nil {
		return nil, "", err
	}
	client := &http.Client{Timeout: downloadTimeout, CheckRedirect: checkRedirect, Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true,
		DisableCompression: true, // object stores call a .gz file gzip-encoded, and Go would then unpack it
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, from.URL, nil)
	if err != nil {
		return nil, "", errors.New("policy.bundle.url is not a URL")
	}
	request.Header.Set("User-Agent", "postern")
	request.Header.Set("Accept", "application/octet-stream") // GitHub's API otherwise describes a release's file
	if from.Token != "" {
		request.Header.Set("Authorization", "Bearer "+from.Token)
	}
	if etag != "" {
		request.Header.Set("If-None-Match", etag)
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return nil, "", err
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status == http.StatusNotModified && etag != "":
		return nil, "", errUnchanged
	case status != http.StatusOK:
		return nil, "", fmt.Errorf("the server answered %d %s; check policy.bundle's url and token", status, http.StatusText(status))
	}
	archive, err = io.ReadAll(io.LimitReader(response.Body, policy.MaxBundleBytes+1))
	if len(archive) > policy.MaxBundleBytes {
		return nil, "", fmt.Errorf("it is larger than %d MiB", policy.MaxBundleBytes>>20)
	}
	return archive, response.Header.Get("ETag"), err
}

// checkRedirect follows release pages to their storage, and gives that neither the token nor the first URL.
func checkRedirect(next *http.Request, before []*http.Request) error {
	first := before[0].URL
	sameOrigin := next.URL.Scheme == first.Scheme && next.URL.Host == first.Host
	switch {
	case len(before) > maxRedirects:
		return fmt.Errorf("there were over %d redirects", maxRedirects)
	case !sameOrigin && next.URL.Scheme != "https":
		return errors.New("a redirect led away from https")
	case !sameOrigin:
		next.Header.Del("Authorization")
	}
	next.Header.Del("Referer")
	return nil
}
