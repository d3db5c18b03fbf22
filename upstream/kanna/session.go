package kanna

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// loginPause keeps Postern under later versions' limit of three attempts in ten seconds.
const loginPause = 5 * time.Second

// session holds the cookie that Kanna gives for its password.
type session struct {
	origin   string
	password string
	web      *http.Client

	mu        sync.Mutex
	cookie    string
	refused   error // stands in for another attempt until nextLogin
	nextLogin time.Time
}

func newSession(origin, password string, web *http.Client) *session {
	return &session{origin: origin, password: password, web: web}
}

// with makes a request with the cookie. A 401 says that Kanna did nothing, so
// it then signs in and makes the request once more. No Origin is sent, which Kanna accepts.
func (s *session) with(ctx context.Context, send func(http.Header) (*http.Response, error)) (*http.Response, error) {
	s.mu.Lock()
	cookie := s.cookie
	s.mu.Unlock()
	for renewed := false; ; renewed = true {
		header := http.Header{}
		if cookie != "" {
			header.Set("Cookie", cookie)
		}
		response, err := send(header)
		if err != nil || response.StatusCode != http.StatusUnauthorized {
			return response, err
		}
		response.Body.Close()
		if cookie, err = s.renew(ctx, cookie, renewed); err != nil {
			return nil, err
		}
	}
}

// renew returns a newer cookie than the stale one.
func (s *session) renew(ctx context.Context, stale string, again bool) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case again:
		return "", errors.New("the password was accepted, but Kanna then refused its own cookie; point url straight at Kanna, not at a proxy")
	case s.password == "":
		return "", errors.New("this Kanna asks for a password; set the upstream's password to the one that Kanna was started with")
	case s.cookie != stale:
		return s.cookie, nil
	case time.Now().Before(s.nextLogin):
		return "", s.refused
	}
	body := encode(map[string]string{"password": s.password})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.origin+"/auth/login", bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := s.web.Do(request)
	if err != nil {
		return "", unreachable(s.origin, err)
	}
	response.Body.Close()

	var cookies []string
	for _, cookie := range response.Cookies() {
		cookies = append(cookies, (&http.Cookie{Name: cookie.Name, Value: cookie.Value, Quoted: cookie.Quoted}).String())
	}
	pause := loginPause
	switch {
	case response.StatusCode == http.StatusOK && cookies != nil:
		s.cookie = strings.Join(cookies, "; ")
		return s.cookie, nil
	case response.StatusCode == http.StatusUnauthorized:
		s.refused = errors.New("wrong password for Kanna; set the upstream's password to the one that Kanna was started with")
	case response.StatusCode == http.StatusTooManyRequests:
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		pause = max(pause, time.Duration(min(seconds, 600))*time.Second)
		s.refused = fmt.Errorf("too many attempts to sign in to Kanna; try again in %s", pause)
	default:
		s.refused = fmt.Errorf("signing in to Kanna gave %q and no session; check that url is Kanna's address", response.Status)
	}
	s.nextLogin = time.Now().Add(pause)
	return "", s.refused
}
