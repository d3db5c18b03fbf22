// Package fetch gets small documents and key sets from other servers.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const (
	timeout = 8 * time.Second
	atOnce  = 32
)

// Client follows no redirects, and bounds each answer's size and time.
type Client struct {
	http  *http.Client
	slots chan struct{}
}

// New returns a client that sends through transport. For URLs that strangers
// choose, that is [PublicOnly].
func New(transport http.RoundTripper) *Client {
	return &Client{
		http: &http.Client{
			Transport:     transport,
			Timeout:       timeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		slots: make(chan struct{}, atOnce),
	}
}

// HTTP is the client underneath, for libraries that send their own requests.
func (c *Client) HTTP() *http.Client { return c.http }

// ErrTooLarge refuses an answer past its limit.
var ErrTooLarge = errors.New("the answer is too large")

// StatusError is an answer other than 200.
type StatusError int

func (s StatusError) Error() string {
	if s/100 == 3 {
		return fmt.Sprintf("the server answered %d, and redirects are not followed", int(s))
	}
	return fmt.Sprintf("the server answered %d %s", int(s), http.StatusText(int(s)))
}

// Get returns a body of at most limit bytes. Its error does not repeat the URL.
func (c *Client) Get(ctx context.Context, address string, limit int64) ([]byte, http.Header, error) {
	return c.GetAs(ctx, address, "", limit)
}

// GetAs is [Client.Get] with a bearer token, unless that is empty.
func (c *Client) GetAs(ctx context.Context, address, bearer string, limit int64) ([]byte, http.Header, error) {
	return c.get(ctx, address, bearer, "application/json", limit)
}

// GetKind is [Client.Get] for another media type than JSON.
func (c *Client) GetKind(ctx context.Context, address, accept string, limit int64) ([]byte, http.Header, error) {
	return c.get(ctx, address, "", accept, limit)
}

func (c *Client) get(ctx context.Context, address, bearer, accept string, limit int64) ([]byte, http.Header, error) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	default:
		return nil, nil, errors.New("too many other fetches are under way")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Accept", accept)
	request.Header.Set("User-Agent", "postern")
	if bearer != "" {
		request.Header.Set("Authorization", "Bearer "+bearer)
	}
	response, err := c.http.Do(request)
	if err != nil {
		if inner, ok := errors.AsType[*url.Error](err); ok {
			err = inner.Err
		}
		return nil, nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, nil, StatusError(response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	if int64(len(body)) > limit {
		return nil, nil, fmt.Errorf("%w (over %d KiB)", ErrTooLarge, limit>>10)
	}
	return body, response.Header, err
}
