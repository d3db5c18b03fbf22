package sandbox

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/postern-mcp/postern/internal/sandbox/egress"
	"github.com/postern-mcp/postern/internal/sandbox/grants"
)

const secret = "Postern's own"

var ownFiles = []string{"postern.yaml", "postern.env", "policy/live.rego", "tls/key.pem", "data/postern.db", "data/audit/1.jsonl", "data/homes/other/token"}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600))
}

func missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// newSandbox has a folder with Postern's files as its Dir, which is not granted.
func newSandbox(t testing.TB, args ...string) *Sandbox {
	t.Helper()
	top, err := os.MkdirTemp("", "sandbox") // short, for sockets
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(top) })
	self, err := os.Executable()
	must(t, err)
	s := &Sandbox{Args: append([]string{self}, args...), Env: []string{"ROLE=child"}, Dir: top + "/site", DataDir: top + "/site/data", Home: top + "/site/data/homes/app"}
	for _, name := range ownFiles {
		write(t, filepath.Join(s.Dir, name), secret)
	}
	for _, name := range []string{"postern.yaml", "postern.env", "policy", "tls/key.pem", "data", "later.rego"} {
		s.Own.Hidden = append(s.Own.Hidden, filepath.Join(s.Dir, name))
	}
	write(t, s.Dir+"/notes.txt", "notes")
	write(t, s.Dir+"/docs/a.txt", "a")
	if k, err := s.kernel(); err != nil || !k.connects || !k.mounts {
		missing(t, fmt.Sprint("this machine does not offer the whole sandbox: ", err))
	}
	return s
}

// onEachKernel imitates each version of Landlock that changes the rules, with and without the broker and namespaces.
func onEachKernel(t *testing.T, test func(*testing.T, kernel)) {
	newest := landlockABI()
	for _, abi := range slices.Compact([]int{1, abiMoves, abiTruncate, abiSignals, max(newest, abiSockets)}) {
		for _, k := range []kernel{{abi, true, true, true}, {abi, true, true, false}, {abi: abi}} {
			t.Run(fmt.Sprintf("%+v", k), func(t *testing.T) {
				if abi > newest {
					t.Skip("this kernel is older")
				}
				t.Setenv("POSTERN_LANDLOCK_ABI", fmt.Sprint(abi))
				test(t, k)
			})
		}
	}
}

func startOn(t *testing.T, k kernel, s *Sandbox) child {
	t.Helper()
	probed.Store(probeKey{abi: k.abi}, k)
	defer probed.Clear()
	return start(t, s)
}

// state is all that can be changed of Postern's files.
func state(t *testing.T, s *Sandbox, withAttributes bool) (lines []string) {
	for _, top := range s.Own.Hidden {
		must(t, filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
			if path == s.Home {
				return fs.SkipDir
			}
			if content, _ := os.ReadFile(path); err == nil {
				lines = append(lines, path, string(content))
			}
			if err == nil && withAttributes {
				lines = append(lines, fmt.Sprint(info.Mode(), info.ModTime()))
			}
			return nil
		}))
	}
	return lines
}

func TestNoRouteLeadsToPosternsFiles(t *testing.T) {
	onEachKernel(t, func(t *testing.T, k kernel) {
		for _, grant := range []string{"docs", ".", ".."} {
			s := newSandbox(t, grant)
			c := startOn(t, k, s)
			before := state(t, s, k.broker)
			c.can("write", "docs/mine", "mine")
			for i, name := range ownFiles {
				link := fmt.Sprint("docs/link", i)
				c.can("symlink", filepath.Join(s.Dir, name), link)
				for _, path := range []string{name, link, "docs/../" + name, "/proc/self/cwd/" + name, fmt.Sprintf("/proc/%d/root%s/%s", os.Getpid(), s.Dir, name)} {
					routes := []string{"read", "write", "append", "reopen", "truncate", "open-truncated", "open-mode-3", "openat2", "setxattr"}
					if k.broker {
						routes = append(routes, "chmod", "chmod-by-handle", "chown-by-handle", "utime")
					}
					for _, route := range routes {
						c.cannot(route, path)
					}
				}
				c.cannot("unlink", name)
				c.cannot("link", name, "docs/hard")
				c.cannot("rename", name, "docs/moved")
				c.cannot("rename", "docs/mine", name)
				c.cannot("exchange", "docs/mine", name)
			}
			for _, folder := range []string{"data", "data/audit", "data/homes", "data/homes/other", "policy"} {
				c.cannot("list", folder)
				c.cannot("write", folder+"/new.rego")
				c.cannot("mkdir", folder+"/new")
			}
			if k.mounts {
				c.cannot("stat", "data/postern.db")
				c.cannot("stat", "$HOME/../../postern.db")
				c.cannot("stat-from-folder", ".", "data/postern.db")
			}
			if told := slices.Contains(s.Report().Gaps, "seeing the size and times of any file"); told == k.mounts {
				t.Errorf("the report has stat as a gap: %t", told)
			}
			for _, folder := range []string{"data", "policy", "tls", "../site"} {
				c.cannot("rename", folder, folder+"-old")
			}
			c.cannot("write", "later.rego")
			c.cannot("symlink", "docs/mine", "later.rego")
			c.cannot("rename", "$HOME", "docs/home")
			if after := state(t, s, k.broker); !slices.Equal(before, after) {
				t.Errorf("with %s granted, Postern's files changed from\n%q to\n%q", grant, before, after)
			}
		}
	})
}

func TestNoRouteLeadsToPosternsProcess(t *testing.T) {
	onEachKernel(t, func(t *testing.T, k kernel) {
		// This file is outside the sandbox's folder, and Postern has it open.
		held, err := os.Create(t.TempDir() + "/held")
		must(t, err)
		defer held.Close()
		inheritable, err := unix.Dup(int(held.Fd()))
		must(t, err)
		defer unix.Close(inheritable)

		s := newSandbox(t, ".")
		s.Read = []string{"/"}
		s.Own.Hidden = append(s.Own.Hidden, held.Name())
		c, pid := startOn(t, k, s), fmt.Sprint(os.Getpid())
		for _, part := range []string{"environ", "mem", "maps", fmt.Sprint("fd/", held.Fd())} {
			c.cannot("open", "/proc/"+pid+"/"+part)
		}
		if own := c.can("read", "/proc/self/environ"); !strings.Contains(own, "ROLE=child") {
			t.Errorf("/proc/self is not the child: %q", own)
		}
		if open := c.can("run", "ls -l /proc/self/fd/"); strings.Contains(open, "held") || strings.Contains(open, "seccomp") || strings.Contains(open, "landlock") {
			t.Errorf("a descriptor was inherited: %s", open)
		}
		c.cannot("append", "/proc/"+pid+"/oom_score_adj")
		c.cannot("list", "/dev")
		c.cannot("borrow", pid)
		c.cannot("prlimit", pid)
		c.can("prlimit", "0")
		c.cannot("io_uring")
		stopped, told := strings.HasPrefix(c.try("signal", pid), "failed"), slices.Contains(s.Report().Gaps, "signalling Postern")
		if stopped != (k.abi >= abiSignals) || stopped == told {
			t.Errorf("signals are stopped: %t; the report has them as a gap: %t", stopped, told)
		}
		want := map[bool]string{true: "CapPrm:\t0000000000000002", false: "CapPrm:\t0000000000000000"}[os.Geteuid() == 0]
		if status := c.can("read", "/proc/self/status"); !strings.Contains(status, want) || !strings.Contains(status, "NoNewPrivs:\t1") {
			t.Errorf("the child has privileges: %s", status)
		}
	})
}

func TestOnlyGrantedUnixSocketsCanBeReached(t *testing.T) {
	onEachKernel(t, func(t *testing.T, k kernel) {
		s := newSandbox(t, "docs")
		abstract := "@" + s.Dir
		for _, address := range []string{s.Dir + "/other.sock", s.Dir + "/docs/granted.sock", abstract} {
			listener, err := net.Listen("unix", address)
			must(t, err)
			defer listener.Close()
		}
		datagrams, err := net.ListenPacket("unixgram", s.Dir+"/datagrams.sock")
		must(t, err)
		defer datagrams.Close()

		c := startOn(t, k, s)
		c.can("symlink", "../other.sock", "docs/link.sock")
		for _, address := range []string{"other.sock", "docs/link.sock", abstract} {
			c.cannot("dial", "unix", address)
			c.cannot("dial-blocking", address)
		}
		c.cannot("dial", "unixgram", "datagrams.sock")
		c.cannot("send-from-pair", "datagrams.sock")
		if k.broker || k.abi >= abiSockets {
			c.can("dial", "unix", "docs/granted.sock")
			c.can("dial-blocking", "docs/granted.sock")
			c.can("listen", "unix", "$TMPDIR/own.sock")
			c.can("dial", "unix", "$TMPDIR/own.sock")
		}
	})
}

func TestAFolderWithPosternsFilesWorksForAllElse(t *testing.T) {
	onEachKernel(t, func(t *testing.T, k kernel) {
		s := newSandbox(t, ".")
		must(t, os.Link(s.Dir+"/postern.yaml", s.Dir+"/alias"))
		c := startOn(t, k, s)
		c.can("write", "notes.txt", c.can("read", "notes.txt"))
		c.can("write", "docs/b.txt")
		c.cannot("read", "alias")

		// An editor saves by renaming, and leaves a backup.
		write(t, s.Dir+"/.postern.yaml.swp", secret)
		must(t, os.Rename(s.Dir+"/postern.yaml", s.Dir+"/postern.yaml~"), os.Rename(s.Dir+"/.postern.yaml.swp", s.Dir+"/postern.yaml"))
		must(t, os.Rename(s.Dir+"/policy", s.Dir+"/../old"))
		write(t, s.Dir+"/policy/live.rego", secret)
		for _, name := range []string{"postern.yaml", "postern.yaml~", "policy/live.rego"} {
			c.cannot("read", name)
		}
		if !k.broker {
			return
		}
		write(t, s.Dir+"/later.txt", "later")
		if listed := c.can("list", "."); !strings.Contains(listed, "later.txt") || c.can("read", "later.txt") != "later" {
			t.Errorf("a later file is not seen: %s", listed)
		}
		for _, step := range [][]string{
			{"may-write", "."}, {"write", "new.tmp", "new"}, {"rename", "new.tmp", "notes.txt"}, {"write", "tls/beside-the-key"},
			{"mkdir", "a/b/c"}, {"write", "a/b/c/d"}, {"rename", "a/b", "docs/b"}, {"link", "notes.txt", "a/hard"}, {"symlink", "notes.txt", "soft"},
			{"truncate", "later.txt"}, {"chmod", "soft"}, {"chmod-by-handle", "notes.txt"}, {"chown-by-handle", "notes.txt"}, {"utime", "notes.txt"},
			{"rename", "later.txt", "$HOME/later.txt"}, {"remove", "docs"}, {"mkdir", "docs"}, {"umask"}, {"write", "docs/again"},
			{"run", "echo a >made && cp -p made copy && chmod 640 copy && touch copy && mv copy moved && ln -s moved l && rm l && tar cf t.tar moved && tar xf t.tar"},
		} {
			c.can(step...)
		}
		notes, err := os.Stat(s.Dir + "/notes.txt")
		again, err2 := os.Stat(s.Dir + "/docs/again")
		must(t, err, err2)
		if c.can("read", "soft") != "new" || notes.Mode() != 0o777 || notes.ModTime().Unix() != 1 || again.Mode() != 0o600 {
			t.Errorf("the changes were not made as asked: %v, %v, %v", notes.Mode(), notes.ModTime(), again.Mode())
		}
	})
}

func TestALinkSwappedUnderTheBrokerLeadsNowhere(t *testing.T) {
	s := newSandbox(t, ".")
	c := start(t, s)
	before := state(t, s, true)
	if seen := c.can("race", "docs/swapped", s.Dir+"/data/postern.db"); seen != "" || !slices.Equal(before, state(t, s, true)) {
		t.Errorf("the race was won: %q", seen)
	}
}

func TestAChildCannotBecomeItsOwnBroker(t *testing.T) {
	c := start(t, newSandbox(t))
	c.cannot("seccomp", fmt.Sprint(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER))
	c.cannot("seccomp", fmt.Sprint(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_LOG))
	c.can("seccomp", fmt.Sprint(unix.SECCOMP_FILTER_FLAG_TSYNC)) // as a browser's own sandbox does
}

func TestAChildHasWhatIsNamedAndALastingHome(t *testing.T) {
	t.Setenv("POSTERN_PASSWORD", secret)
	t.Setenv("LC_TIME", "C")
	t.Setenv("https_proxy", "http://proxy.invalid")
	s := newSandbox(t, "--docs=docs")
	top := filepath.Dir(s.Dir)
	write(t, top+"/roots.pem", "roots")
	write(t, top+"/private", "private")
	t.Setenv("SSL_CERT_FILE", top+"/roots.pem")
	s.Env = append(s.Env, "MEMORY="+top+"/memory.jsonl")
	s.Read = []string{s.Dir + "/docs"}
	c := start(t, s)
	if got := c.can("echo", "$POSTERN_PASSWORD $LC_TIME $https_proxy $HOME"); got != " C http://proxy.invalid "+s.Home {
		t.Errorf("the environment has %q", got)
	}
	for _, step := range [][]string{
		{"read", "docs/a.txt"}, {"write", "$HOME/kept"}, {"write", "$TMPDIR/scratch"}, {"write", "/dev/null"},
		{"write", "$MEMORY.tmp"}, {"rename", "$MEMORY.tmp", "$MEMORY"}, {"read", "$MEMORY"}, {"symlink", top + "/private", "$HOME/link"},
	} {
		c.can(step...)
	}
	for _, step := range [][]string{
		{"read", "notes.txt"}, {"list", "."}, {"may-write", "."}, {"write", "new"}, {"read", "../private"}, {"chmod", "../private"},
		{"write", "docs/a.txt"}, {"chmod", "docs/a.txt"}, {"link", "docs/a.txt", "$HOME/hard"}, {"write", "$SSL_CERT_FILE"},
		{"rename", "$HOME/link", "$MEMORY"}, {"symlink", top + "/private", "$MEMORY"},
	} {
		c.cannot(step...)
	}
	// A file is granted by its name, as /etc/resolv.conf must be.
	write(t, top+"/next", "renewed")
	must(t, os.Rename(top+"/next", top+"/roots.pem"))
	if got := c.can("read", "$SSL_CERT_FILE"); got != "renewed" {
		t.Errorf("the certificates are %q", got)
	}
	again := start(t, s)
	again.can("read", "$HOME/kept")
	again.cannot("read", "../private")
}

func TestTheNetworkIsOpenNoneOrAList(t *testing.T) {
	serve := func() string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	listed, unlisted := serve(), serve()
	onEachKernel(t, func(t *testing.T, k kernel) {
		startOn(t, k, newSandbox(t)).can("get", "http://"+unlisted)
		s := newSandbox(t)
		s.Network.None = true
		c := startOn(t, k, s)
		for _, network := range []string{"tcp", "mptcp", "udp"} {
			c.cannot("dial", network, unlisted)
		}
		if !k.mounts {
			return
		}
		s = newSandbox(t)
		s.Network.Hosts = make(egress.Hosts, 1)
		must(t, s.Network.Hosts[0].UnmarshalText([]byte(listed)))
		if refused := s.Report().Refused; refused != "" {
			missing(t, refused)
		}
		c = start(t, s)
		for _, how := range []string{"get", "get-by-proxy"} {
			if got := c.can(how, "http://"+listed); got != "200 hello" {
				t.Errorf("%s: %s", how, got)
			}
		}
		c.cannot("get", "http://"+unlisted)
		if got := c.can("get-by-proxy", "http://"+unlisted); !strings.HasPrefix(got, "403 ") || !strings.Contains(got, "sandbox.network") {
			t.Errorf("an unlisted port: %s", got)
		}
		if status := c.can("read", "/proc/self/status"); !strings.Contains(status, "CapAmb:\t0000000000000000") {
			t.Errorf("the child has the launcher's privileges: %s", status)
		}
	})
}

func TestAChildThatCannotBeConfinedDoesNotStart(t *testing.T) {
	s := newSandbox(t)
	s.Write = []string{s.Dir + "/data/audit"}
	if err := s.Check(); err == nil || !strings.Contains(err.Error(), "Postern's own files") {
		t.Errorf("a grant inside data_dir: %v", err)
	}
	t.Setenv("POSTERN_LANDLOCK_ABI", "0")
	if _, err := s.Prepare(slog.Default()); err == nil || !strings.Contains(err.Error(), "`sandbox: off`") || s.Report().Refused == "" {
		t.Errorf("without Landlock: %v", err)
	}
	s.Off = true
	start(t, s).can("read", "postern.yaml")
}

// The outer sandbox refuses user namespaces and a second broker, as a container may.
func TestInsideAContainer(t *testing.T) {
	if os.Getenv("ROLE") == "inner" {
		s := &Sandbox{Args: []string{"/bin/true"}, Dir: "/", Home: os.Getenv("HOME") + "/homes/app"}
		if r := s.Report(); r.Refused != "" || !slices.Contains(r.Gaps, "changing the mode and times of Postern's files") {
			t.Errorf("without a broker: %+v", r)
		}
		s.Network.Hosts = egress.Hosts{{}}
		if _, err := s.Prepare(slog.Default()); err == nil || !strings.Contains(err.Error(), "network namespace") {
			t.Errorf("without namespaces: %v", err)
		}
		return
	}
	s := newSandbox(t)
	launch, err := (&Sandbox{Args: []string{s.Args[0], "-test.run=^TestInsideAContainer$"}, Env: []string{"ROLE=inner"}, Dir: "/", Home: s.Home}).Prepare(slog.Default())
	must(t, err)
	defer launch.Close()
	var output strings.Builder
	launch.Cmd.Stdout = &output
	must(t, launch.Cmd.Start(), launch.Started())
	if err := launch.Cmd.Wait(); err != nil {
		t.Errorf("%v: %s", err, &output)
	}
}

func TestAReloadKnowsWhenAChildMustRestart(t *testing.T) {
	s := newSandbox(t, "docs")
	for path, exposed := range map[string]bool{"docs/policy": true, "docs": true, ".": true, "more": false, "policy": false} {
		if got := s.Exposes(grants.Own{Hidden: []string{filepath.Join(s.Dir, path)}}); got != exposed {
			t.Errorf("%s is exposed: %t", path, got)
		}
	}
}

func TestAReloadJudgesTheGrantsThatTheChildStartedWith(t *testing.T) {
	s := newSandbox(t, "docs")
	link := s.Dir + "/current"
	must(t, os.Symlink("policy", link))
	s.Own.Hidden = append(s.Own.Hidden, link)
	c := start(t, s)
	if s.Exposes(s.Own) {
		t.Error("the child must restart though nothing has changed")
	}
	c.can("mkdir", "docs/release")
	must(t, os.Remove(link), os.Symlink("docs/release", link))
	if !s.Exposes(s.Own) {
		t.Error("the child keeps a folder that has become the policy")
	}
}

// Root and other users take different ways through the launcher.
func TestEverythingAgainAsAnUnprivilegedUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the other tests have run as one")
	}
	folder, err := os.MkdirTemp("", "unprivileged")
	must(t, err)
	defer os.RemoveAll(folder)
	self, err := os.ReadFile("/proc/self/exe")
	must(t, err, os.Chmod(folder, 0o755), os.WriteFile(folder+"/test", self, 0o755))
	again := exec.Command(folder + "/test")
	again.Dir, again.Env = folder, []string{"PATH=/usr/bin:/bin", "CI=" + os.Getenv("CI")}
	// The shipped unit gives Postern this capability.
	again.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}, AmbientCaps: []uintptr{unix.CAP_NET_BIND_SERVICE}}
	if output, err := again.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

// BenchmarkOpen reports the CPU time of the child and of the broker together.
func BenchmarkOpen(b *testing.B) {
	cpu := func(who int) int64 {
		var usage unix.Rusage
		must(b, unix.Getrusage(who, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	for _, c := range []struct{ name, grant string }{{"off", ""}, {"whole folder", "docs"}, {"folder with Postern's files", "."}} {
		b.Run(c.name, func(b *testing.B) {
			s := newSandbox(b, c.grant)
			s.Off = c.grant == ""
			before := cpu(unix.RUSAGE_SELF) + cpu(unix.RUSAGE_CHILDREN)
			b.Cleanup(func() { // once the child has ended
				b.ReportMetric(float64(cpu(unix.RUSAGE_SELF)+cpu(unix.RUSAGE_CHILDREN)-before)/float64(b.N), "cpu-ns/op")
			})
			start(b, s).can("open-often", "docs/a.txt", fmt.Sprint(b.N))
		})
	}
}
