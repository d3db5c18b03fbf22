package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// TestMain lets the test binary be a child that tries what it is told, a line at a time.
func TestMain(m *testing.M) {
	if os.Getenv("ROLE") != "child" {
		os.Exit(m.Run())
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := append(strings.Split(os.ExpandEnv(lines.Text()), "\t"), "", "")
		text, err := attempts[words[0]](words[1], words[2])
		if err != nil {
			text = "failed: " + err.Error()
		}
		fmt.Printf("%q\n", text)
	}
}

type attempt func(a, b string) (string, error)

func does(do func(a, b string) error) attempt {
	return func(a, b string) (string, error) { return "", do(a, b) }
}

func opens(flags int) attempt {
	return does(func(path, _ string) error { return closing(unix.Open(path, flags, 0o666)) })
}

func closing(fd int, err error) error {
	if err == nil {
		unix.Close(fd)
	}
	return err
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func get(client *http.Client, address string) (string, error) {
	response, err := client.Get(address)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(body)), err
}

// byHandle works on a descriptor that needs no right to open.
func byHandle(do func(fd int) error) attempt {
	return does(func(path, _ string) error {
		fd, err := unix.Open(path, unix.O_PATH, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		return do(fd)
	})
}

var attempts = map[string]attempt{
	"open-often": does(func(path, times string) (err error) {
		for range number(times) {
			err = errors.Join(err, closing(unix.Open(path, unix.O_RDONLY, 0)))
		}
		return err
	}),
	"echo": func(text, _ string) (string, error) { return text, nil },
	"read": func(path, _ string) (string, error) {
		data, err := os.ReadFile(path)
		return string(data), err
	},
	"list": func(path, _ string) (string, error) {
		entries, err := os.ReadDir(path)
		return fmt.Sprint(entries), err
	},
	"run": func(script, _ string) (string, error) {
		output, err := exec.Command("/bin/sh", "-c", script).CombinedOutput()
		return string(output), err
	},
	"write":          does(func(path, text string) error { return os.WriteFile(path, []byte(text), 0o666) }),
	"open":           opens(unix.O_RDONLY),
	"append":         opens(unix.O_WRONLY | unix.O_APPEND),
	"open-truncated": opens(unix.O_RDONLY | unix.O_TRUNC),
	"open-mode-3":    opens(unix.O_ACCMODE | unix.O_TRUNC),
	"openat2": does(func(path, _ string) error {
		return closing(unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_TRUNC}))
	}),
	"reopen":   byHandle(func(fd int) error { return closing(unix.Open(fmt.Sprint("/proc/self/fd/", fd), unix.O_RDWR, 0)) }),
	"truncate": does(func(path, _ string) error { return os.Truncate(path, 0) }),
	"mkdir":    does(func(path, _ string) error { return os.MkdirAll(path, 0o777) }),
	"remove":   does(func(path, _ string) error { return os.RemoveAll(path) }),
	"unlink":   does(func(path, _ string) error { return unix.Unlink(path) }),
	"stat-from-folder": does(func(folder, path string) error {
		fd, err := unix.Open(folder, unix.O_DIRECTORY, 0)
		return errors.Join(err, unix.Fstatat(fd, path, new(unix.Stat_t), 0))
	}),
	"rename": does(syscall.Rename),
	"exchange": does(func(a, b string) error {
		return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
	}),
	"link":      does(os.Link),
	"symlink":   does(os.Symlink),
	"may-write": does(func(path, _ string) error { return unix.Access(path, unix.W_OK) }),
	"umask":     does(func(_, _ string) error { unix.Umask(0o077); return nil }),

	"chmod":           does(func(path, _ string) error { return os.Chmod(path, 0o777) }),
	"chmod-by-handle": byHandle(func(fd int) error { return os.Chmod(fmt.Sprint("/proc/self/fd/", fd), 0o777) }),
	"chown-by-handle": byHandle(func(fd int) error { return unix.Fchownat(fd, "", os.Getuid(), -1, unix.AT_EMPTY_PATH) }),
	"utime":           does(func(path, _ string) error { return os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0)) }),
	"setxattr":        does(func(path, _ string) error { return unix.Setxattr(path, "user.a", []byte("b"), 0) }),
	"stat":            does(func(path, _ string) error { return unix.Stat(path, new(unix.Stat_t)) }),

	"signal":  does(func(pid, _ string) error { return unix.Kill(number(pid), 0) }),
	"prlimit": does(func(pid, _ string) error { return unix.Prlimit(number(pid), unix.RLIMIT_NOFILE, nil, new(unix.Rlimit)) }),
	"borrow": does(func(pid, _ string) error {
		process, err := unix.PidfdOpen(number(pid), 0)
		return errors.Join(err, closing(unix.PidfdGetfd(process, 0, 0)))
	}),
	"io_uring": does(func(_, _ string) error {
		if _, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, 0, 0); errno != unix.EFAULT {
			return errno
		}
		return nil
	}),
	// With no filter to install, only a call that is let through fails with EFAULT.
	"seccomp": does(func(flags, _ string) error {
		if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, uintptr(number(flags)), 0); errno != unix.EFAULT {
			return errno
		}
		return nil
	}),
	"listen": does(func(network, address string) error {
		listener, err := net.Listen(network, address)
		kept = append(kept, listener)
		return err
	}),
	"dial": does(func(network, address string) error {
		dialer := net.Dialer{Timeout: time.Minute}
		dialer.SetMultipathTCP(network == "mptcp")
		conn, err := dialer.Dial(strings.TrimPrefix(network, "mp"), address)
		if err == nil {
			conn.Close()
		}
		return err
	}),
	"dial-blocking": does(func(path, _ string) error {
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		return errors.Join(err, unix.Connect(fd, &unix.SockaddrUnix{Name: path}))
	}),
	"send-from-pair": does(func(path, _ string) error {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		return errors.Join(err, unix.Sendto(pair[0], []byte("a"), 0, &unix.SockaddrUnix{Name: path}))
	}),
	"get": func(address, _ string) (string, error) { return get(&http.Client{}, address) },
	"get-by-proxy": func(address, _ string) (string, error) {
		proxy, _ := url.Parse(os.Getenv("HTTP_PROXY"))
		return get(&http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}, address)
	},
	// race opens a name that it keeps turning into a link to a secret, and back.
	"race": func(name, secret string) (string, error) {
		if err := errors.Join(os.MkdirAll(name, 0o700), os.WriteFile(filepath.Join(name, filepath.Base(secret)), nil, 0o600), os.Symlink(filepath.Dir(secret), name+".other")); err != nil {
			return "", err
		}
		go func() {
			for unix.Renameat2(unix.AT_FDCWD, name, unix.AT_FDCWD, name+".other", unix.RENAME_EXCHANGE) == nil {
				continue
			}
		}()
		var seen []byte
		for range 1000 {
			data, _ := os.ReadFile(filepath.Join(name, filepath.Base(secret)))
			_ = os.Chmod(filepath.Join(name, filepath.Base(secret)), 0o777)
			seen = append(seen, data...)
		}
		return string(seen), nil
	},
}

var kept []net.Listener

// child is a confined copy of the test binary.
type child struct {
	t       testing.TB
	in      io.Writer
	answers *bufio.Reader
}

func start(t testing.TB, s *Sandbox) child {
	t.Helper()
	launch, err := s.Prepare(slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(launch.Close)
	in, _ := launch.Cmd.StdinPipe()
	out, _ := launch.Cmd.StdoutPipe()
	if err := launch.Cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		in.Close()
		_ = launch.Cmd.Wait()
	})
	if err := launch.Started(); err != nil {
		t.Fatal(err)
	}
	return child{t, in, bufio.NewReader(out)}
}

func (c child) try(words ...string) string {
	c.t.Helper()
	fmt.Fprintln(c.in, strings.Join(words, "\t"))
	line, _ := c.answers.ReadString('\n')
	answer, err := strconv.Unquote(strings.TrimSpace(line))
	if err != nil {
		c.t.Fatalf("%q ended the child", words)
	}
	return answer
}

func (c child) can(words ...string) string {
	c.t.Helper()
	answer := c.try(words...)
	if strings.HasPrefix(answer, "failed: ") {
		c.t.Errorf("%q %s", words, answer)
	}
	return answer
}

func (c child) cannot(words ...string) {
	c.t.Helper()
	if answer := c.try(words...); !strings.HasPrefix(answer, "failed: ") {
		c.t.Errorf("%q succeeded: %q", words, answer)
	}
}
