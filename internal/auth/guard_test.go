package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/ledger"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	password = "correct-horse-battery-staple"
	home     = "192.0.2.1"
)

var shipped = sync.OnceValue(func() Rules { return must(policy.Load(policy.Options{})).Current() })

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// door is a guard with a real store, ledger and policy.
type door struct {
	*testing.T
	*Guard
	rules  Rules
	hashes atomic.Int32

	mu        sync.Mutex
	events    []string
	auditFull bool
}

func newDoor(t *testing.T) *door {
	d := &door{T: t, rules: shipped()}
	state := must(store.Open(t.Context(), t.TempDir()))
	t.Cleanup(func() { state.Close() })
	d.restart(state)
	must(0, d.UsePassword(t.Context(), password))
	return d
}

func (d *door) restart(state *store.Store) {
	d.Guard = NewGuard(Parts{Store: state, Throttle: NewThrottle(func() Rules { return d.rules }, ledger.New(state)), Audit: d, Log: slog.New(slog.DiscardHandler)})
	d.Configure(Settings{PublicURL: "https://mcp.example.com", Scopes: func(store.Access) []string { return AllScopes }})
	d.passwords.matches = func(guess, hash string) (bool, error) {
		d.hashes.Add(1)
		return matchesHash(guess, hash)
	}
}

func (d *door) Append(event string, _ any) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.auditFull {
		return errors.New("disk full")
	}
	d.events = append(d.events, event)
	return nil
}

func (*door) Refused(_, _ string) {}

func request(address string, authorization ...string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/mcp", nil)
	r.RemoteAddr, r.Header["Authorization"] = address+":5000", authorization
	return r
}

func (d *door) knock(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	if caller, ok := d.Admit(w, r); ok {
		must(0, json.NewEncoder(w).Encode(caller))
	}
	return w
}

func (d *door) want(status int, address, secret string, parts ...string) {
	d.Helper()
	w := d.knock(request(address, "Bearer "+secret))
	all := fmt.Sprint(w.Header(), w.Body)
	if w.Code != status || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(all, part) }) {
		d.Fatalf("got %d %s; want %d %q", w.Code, all, status, parts)
	}
}

// crowd sends n requests at once, and counts them by status.
func (d *door) crowd(n int, from func(int) (address, secret string)) map[int]int {
	statuses := map[int]int{}
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() {
			address, secret := from(i)
			status := d.knock(request(address, "Bearer "+secret)).Code
			d.mu.Lock()
			defer d.mu.Unlock()
			statuses[status]++
		})
	}
	all.Wait()
	return statuses
}

func TestThePasswordIsABearerTokenInOneHeader(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	d.want(200, home, password, `"ID":"password"`, `["mcp:read","mcp:write"]`)
	d.want(401, home, password+"x", "Www-Authenticate:[Bearer resource_metadata=", `error="invalid_token"`)
	d.want(401, home, strings.Repeat("x", maxBearerBytes+1), "32 KiB")
	if w := d.knock(request(home, "bearer  "+password+" ")); w.Code != 200 {
		t.Errorf("another spelling got %d", w.Code)
	}
	inURL := request(home)
	inURL.URL.RawQuery = "access_token=" + password
	for _, r := range []*http.Request{inURL, request(home, password), request(home, "Bearer"), request(home, "Basic "+password), request(home, "Bearer "+password, "Bearer x")} {
		if w := d.knock(r); w.Code != 401 || strings.Contains(w.Header().Get("WWW-Authenticate"), "error") {
			t.Errorf("%q got %d %v", r.Header["Authorization"], w.Code, w.Header())
		}
	}
	d.want(200, home, password) // none of those was a guess
}

func TestOnlyAHashIsStoredAndARightPasswordIsHashedOnce(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	if hash := must(d.Store.Access(t.Context())).Password.Hash; !strings.HasPrefix(hash, "$argon2id$v=19$m=19456,t=2,p=1$") || strings.Contains(hash, password) {
		t.Errorf("stored: %s", hash)
	}
	d.restart(d.Store)
	statuses := d.crowd(200, func(i int) (string, string) { return fmt.Sprint("192.0.2.", i%100), password })
	d.want(401, home, "wrong")
	if statuses[200] != 200 || d.hashes.Load() != 1 {
		t.Errorf("statuses %v, and %d hashes", statuses, d.hashes.Load())
	}
}

func TestHashingIsBoundedHoweverManyGuess(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p, release := newPasswords(), make(chan struct{})
		var running, refused atomic.Int32
		p.matches = func(_, _ string) (bool, error) {
			running.Add(1)
			<-release
			return false, nil
		}
		for i := range 100 {
			go func() {
				if _, err := p.check(fmt.Sprint(i), digestOf(fmt.Sprint(i)), "hash"); errors.Is(err, errHashQueueFull) {
					refused.Add(1)
				}
			}()
		}
		synctest.Wait()
		if running.Load() != hashesAtOnce || refused.Load() != 100-hashesAtOnce-hashesWaiting {
			t.Errorf("%d running, %d refused", running.Load(), refused.Load())
		}
		close(release)
	})
}

func TestThreeWrongGuessesCloseAnAddressForTenSeconds(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t)
		token := must(CreateToken(t.Context(), d.Store, "ci", store.Rights{}, 0))
		for _, c := range []struct{ guesser, neighbour, stranger string }{
			{home, "[::ffff:192.0.2.1]", "192.0.2.2"},
			{"[2001:db8::1]", "[2001:db8::ffff]", "[2001:db8:0:1::1]"},
		} {
			for range 3 {
				d.want(200, c.guesser, password) // a right one clears nothing
				d.want(401, c.guesser, "pst_wrong")
			}
			d.want(429, c.guesser, "wrong", "Retry-After:[10]")
			d.want(429, c.neighbour, password)
			d.want(200, c.stranger, password)
			d.want(200, c.guesser, token)
			time.Sleep(9 * time.Second)
			d.want(429, c.guesser, password, "Retry-After:[1]")
			time.Sleep(time.Second)
			d.want(200, c.guesser, password)
		}
	})
}

func TestRacingGuessesCannotPassTheLimitAndRightOnesNeverMeetIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t)
		if statuses := d.crowd(200, func(int) (string, string) { return home, password }); statuses[200] != 200 {
			t.Errorf("right: %v", statuses)
		}
		if statuses := d.crowd(200, func(i int) (string, string) { return home, fmt.Sprint("guess", i) }); statuses[401] != 3 || statuses[429] != 197 {
			t.Errorf("wrong: %v", statuses)
		}
	})
}

func TestANamedTokenEndsOnTimeAndIsThenNoGuess(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t)
		rights := store.Rights{Scopes: []string{ScopeRead}, Groups: []string{"support"}, Attributes: []byte(`{"customer":42}`)}
		brief := must(CreateToken(t.Context(), d.Store, "brief", rights, 90*time.Second))
		revoked := must(CreateToken(t.Context(), d.Store, "revoked", store.Rights{Scopes: []string{ScopeWrite}}, 0))
		d.want(200, home, revoked, `["mcp:read","mcp:write"]`)
		listening := request(home, "Bearer "+revoked)
		if !d.StillAdmitted(listening) || must(d.Store.Token(t.Context(), HashSecret(revoked))).Used.IsZero() {
			t.Error("it is not admitted, or its use is not recorded")
		}
		must(0, d.Store.RevokeToken(t.Context(), "revoked", time.Now()))
		time.Sleep(time.Second)
		if d.StillAdmitted(listening) {
			t.Error("a stream outlasts its token")
		}
		time.Sleep(88 * time.Second)
		d.want(200, home, brief, `"ID":"token:brief"`, `"Scopes":["mcp:read"]`, `["support"]`, `{"customer":42}`)
		time.Sleep(time.Second)
		for range 4 {
			d.want(401, home, brief, "expired")
			d.want(401, home, revoked, "revoked")
		}
		d.want(200, home, password)
	})
}

func TestThePasswordFollowsTheStoreAndTheConfiguration(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t)
		d.want(200, home, password)
		generated := must(GeneratePassword(t.Context(), d.Store))
		time.Sleep(time.Second)
		d.want(200, home, generated)
		for range 5 {
			if d.StillAdmitted(request(home, "Bearer "+password)) {
				t.Fatal("a stream outlasts its password")
			}
		}
		d.want(401, home, password)

		must(0, d.UsePassword(t.Context(), ""))
		d.want(200, home, generated)
		must(0, d.UsePassword(t.Context(), password))
		d.want(401, home, generated)
		must(0, d.UsePassword(t.Context(), ""))
		d.want(404, home, password)
	})
}

type brokenRules struct{}

func (brokenRules) Login(context.Context, *policy.LoginInput) (*policy.Decision, error) {
	return nil, errors.New("a conflict")
}

func TestAFaultRefusesEvenTheRightPassword(t *testing.T) {
	t.Parallel()
	for name, cause := range map[string]func(*door){
		"policy": func(d *door) { d.rules = brokenRules{} },
		"audit":  func(d *door) { d.auditFull = true },
		"store":  func(d *door) { d.Store.Close() },
		"hash":   func(d *door) { must(0, d.Store.SetPassword(d.Context(), store.Password{Hash: "damaged"})) },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDoor(t)
			cause(d)
			d.want(503, home, password, "Retry-After")
		})
	}
}

func TestSignInsAndCommandsReachTheAuditLogOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t)
		d.crowd(20, func(int) (string, string) { return home, password })
		time.Sleep(announceEvery)
		d.want(200, home, password)
		must(CreateToken(t.Context(), d.Store, "ci", store.Rights{}, 0))
		stopped, stop := context.WithCancel(t.Context())
		stop()
		if d.Maintain(stopped); !slices.Equal(d.events, []string{"sign_in", "sign_in", "token_created"}) {
			t.Errorf("events: %v", d.events)
		}
	})
}

func FuzzChallenge(f *testing.F) {
	f.Add("/mcp/a\"b\r\n", "é\"\\\n", "e30.eyJpc3MiOjF9.")
	f.Fuzz(func(t *testing.T, path, description, token string) {
		quoted := escape(path) + InvalidToken("", "%s %s", description, ClaimedIssuer(token)).SafeDescription()
		if strings.ContainsFunc(quoted, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
			t.Fatalf("%q would break out of its quotes", quoted)
		}
	})
}
