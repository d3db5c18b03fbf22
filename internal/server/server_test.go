package server

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/store"
)

func inEachEra(t *testing.T, test func(t *testing.T, revision string)) {
	for _, revision := range harness.Revisions {
		t.Run(revision, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, revision) }) })
	}
}

func TestAMistakeInThePolicyLeavesNothingBehind(t *testing.T) {
	s := newRig(t)
	cfg := s.config(fmt.Sprintf(guarding, "app") + "policy: {settings: {calls_per_minute: many}}")
	want(t, s.open(Options{Config: cfg}), "policy.settings.calls_per_minute")
	if _, err := os.Stat(cfg.DataDir); !errors.Is(err, fs.ErrNotExist) || !s.network.closed.Load() {
		t.Errorf("the data directory gives %v, and the listener's being closed is %v", err, s.network.closed.Load())
	}
}

// synctest also fails this if a goroutine is left.
func TestAFailureOfTheLastPartClosesTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newRig(t)
		cfg := s.config("upstreams: {app: {type: test, label: app}}\nlisten: 127.0.0.1:8443\ntls: {cert_file: absent.pem, key_file: absent.pem}")
		cfg.File = "" // as with --upstream
		var shown []string
		options := Options{Config: cfg, ShowPassword: func(password string) { shown = append(shown, password) }}
		for range 2 { // the second would meet the first's lock
			want(t, s.open(options), "absent.pem")
		}
		s.wantEvents("app: closed, app: closed")
		if len(shown) != 1 || len(s.audited("serve", "version")) > 0 {
			t.Errorf("%d passwords were shown, and %d starts audited", len(shown), len(s.audited("serve", "version")))
		}
	})
}

func TestReloadKeepsAnUnchangedUpstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newRig(t).start(fmt.Sprintf(guarding, "app"))
		session := s.connect(harness.Revision2025)
		if failure := s.reload(fmt.Sprintf(guarding, "app") + "policy: {settings: {tools: [{deny: [slow]}]}}"); failure != "" {
			t.Fatal(failure)
		}
		want(t, s.call(session, "slow"), "Unknown tool")
		want(t, s.call(session, "quick"), "app")
		s.wantEvents("app: quick")
	})
}

func TestAReplacedUpstreamFinishesItsCalls(t *testing.T) {
	for name, others := range map[string]string{"alone": "", "merged": ", other: {type: test, label: other, prefix: other_}"} {
		t.Run(name, func(t *testing.T) {
			inEachEra(t, func(t *testing.T, revision string) {
				text := signIn + "upstreams: {app: {type: test, label: %s}" + others + "}"
				s := newRig(t).start(fmt.Sprintf(text, "old"))
				answer := s.startSlow(s.connect(revision))
				if failure := s.reload(fmt.Sprintf(text, "new")); failure != "" {
					t.Fatal(failure)
				}
				time.Sleep(time.Minute)
				want(t, s.call(s.connect(revision), "quick"), "new")
				s.wantEvents("old: slow, new: quick")
				close(s.letGo)
				want(t, <-answer, "old")
				time.Sleep(time.Minute)
				s.wantEvents("old: slow, new: quick, old: closed")
			})
		})
	}
}

func TestABadConfigurationChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newRig(t).start(fmt.Sprintf(guarding, "old"))
		token, err := auth.CreateToken(t.Context(), s.store, "agent", store.Rights{Scopes: []string{"mcp:read"}}, 0)
		if err != nil {
			t.Fatal(err)
		}
		// Each file also has changes that would be fine alone.
		const app, deny = "upstreams: {app: {type: test, label: new}}\n", "policy: {settings: {tools: [{deny: [quick]}]}}\n"
		const other = "auth: {password: another-long-password}\n"
		for text, failure := range map[string]string{
			app + other + "lisen: 1":                                                                   `postern.yaml:3: unknown key "lisen"`,
			app + other + "policy: [":                                                                  "postern.yaml:",
			app + other + "policy: {settings: {calls_per_minute: many}}":                               "postern.yaml:3: policy.settings.calls_per_minute",
			app + other + "policy: {paths: [absent]}":                                                  "does not exist",
			app + other + "data_dir: elsewhere":                                                        "postern.yaml:3: data_dir: a running server cannot change this",
			app + other + "listen: 127.0.0.1:1":                                                        "postern.yaml:3: listen: a running server cannot change this",
			deny + other + "upstreams: {app: {type: test, profile: absent}}":                           "there is no profile",
			deny + other + "upstreams: {app: {type: mcp, url: 'https://a.test', ca_file: absent.pem}}": "absent.pem",
			// Only the last step finds this one, so the policy and the upstreams have to be put back.
			app + deny + "auth: {password: another-long-password, admin_password: " + token + "}": "clients sign in with this too",
		} {
			want(t, s.reload(text), failure)
			time.Sleep(5 * time.Second)
			if got := s.call(s.connect(harness.Revision2026), "quick"); got != "old" {
				t.Errorf("after\n%s\na call gets %q", text, got)
			}
		}
	})
}

func TestStopWaitsForCallsButNotForStreams(t *testing.T) {
	inEachEra(t, func(t *testing.T, revision string) {
		s := newRig(t).start(fmt.Sprintf(guarding, "app"))
		late, answer := s.connect(harness.Revision2026), s.startSlow(s.connect(revision))
		want(t, s.get("/readyz"), "200 ok")
		stopped := make(chan error)
		go func() { stopped <- s.Stop(nil) }()
		time.Sleep(drainFor - 5*time.Second)
		want(t, s.get("/readyz"), "503 draining")
		want(t, s.get("/healthz"), "200 ok")
		want(t, s.call(late, "quick"), "Service Unavailable")

		close(s.letGo)
		want(t, <-answer, "app")
		if answered, err := time.Now(), <-stopped; err != nil || time.Since(answered) > lastWord {
			t.Errorf("it stopped after %s, with %v", time.Since(answered), err)
		}
		s.wantEvents("app: slow, app: closed")
		want(t, s.audited("call", "outcome"), "ok]")
	})
}

func TestStopCutsOffACallThatOutlastsIt(t *testing.T) {
	for name, signals := range map[string]int{"after a minute": 1, "at a second signal": 2} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newRig(t).start(fmt.Sprintf(guarding, "app"))
				s.startSlow(s.connect(harness.Revision2026))
				caught, began := Signals{Stop: make(chan os.Signal, 2)}, time.Now()
				for i := range signals {
					time.AfterFunc(time.Duration(i)*time.Second, func() { caught.Stop <- os.Interrupt })
				}
				want(t, s.Run(caught, nil), "still under way: 1")
				if took := time.Since(began); took >= drainFor != (signals == 1) {
					t.Errorf("it took %s", took)
				}
				if got := s.audited("call", "outcome"); !slices.Equal(got, []string{"unknown"}) {
					t.Errorf("the call was audited as %q", got)
				}
			})
		})
	}
}

func TestAFailedListenerStopsTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newRig(t).start(fmt.Sprintf(guarding, "app"))
		s.network.Close()
		want(t, s.Run(Signals{}, nil), "the listener failed")
		s.wantEvents("app: closed")
	})
}

func TestListeningStreamsCountAsRequestsInFlight(t *testing.T) {
	addr := harness.FreeAddr(t)
	s := newRig(t).start(fmt.Sprintf(guarding, "app") + "metrics: {listen: '" + addr + "'}")
	await := func(count string) {
		harness.Eventually(t, count+" in flight", func() bool {
			return strings.Contains(get(http.DefaultClient, "http://"+addr+"/metrics"), "\npostern_requests_in_flight "+count+"\n")
		})
	}
	session := s.connect(harness.Revision2025)
	await("1")
	session.Close()
	await("0")
}

// certmagic logs the addresses of a connection that it has no certificate for.
func TestTheConsoleCanAskForACertificateThatIsNotThereYet(t *testing.T) {
	authority := httptest.NewTLSServer(http.NotFoundHandler())
	defer authority.Close()
	// certmagic may write once more after the server has stopped, which would fail the removal of t.TempDir.
	dir, err := os.MkdirTemp("", "postern-test-")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	s := newRig(t)
	s.dir = dir
	s.start(fmt.Sprintf(guarding, "app") + "public_url: https://mcp.postern.test\ntls: {acme: {http_listen: " + config.HTTPOff + ", directory: '" + authority.URL + "'}}")
	if served := s.certificate("mcp.postern.test"); served != nil {
		t.Errorf("got %v", served.Subject)
	}
}
