package bench

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/server"
)

// bufferPool saves httputil.ReverseProxy a new buffer for each call.
type bufferPool struct {
	size int
	pool sync.Pool
}

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, p.size)
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put(&buffer) }

// serveBare is httputil.ReverseProxy with a pool of buffers, and enough idle connections that it never dials twice.
// Tuned, it also has Postern's setting of the collector, and larger buffers.
func serveBare(tuned bool, addr, app string, certAndKey []string) error {
	target, err := url.Parse(app)
	if err != nil {
		return err
	}
	relay := httputil.NewSingleHostReverseProxy(target)
	relay.Transport = &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	relay.BufferPool = &bufferPool{size: 32 << 10}
	if tuned {
		server.CollectLessOften()
		relay.BufferPool = &bufferPool{size: 256 << 10}
	}
	proxy := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Otherwise the server closes the body under the relay, once a quick answer begins.
		_ = http.NewResponseController(w).EnableFullDuplex()
		relay.ServeHTTP(w, r)
	})
	if len(certAndKey) == 2 {
		return http.ListenAndServeTLS(addr, certAndKey[0], certAndKey[1], proxy)
	}
	return http.ListenAndServe(addr, proxy)
}

// process is a proxy that is listening. The zero value is one that is not installed.
type process struct {
	addr string
	pid  int
}

func startProcess(b *testing.B, addr string, env []string, program string, arguments ...string) process {
	path, err := exec.LookPath(program)
	if err != nil {
		return process{}
	}
	command := exec.CommandContext(b.Context(), path, arguments...)
	var complaints bytes.Buffer
	command.Env, command.Stderr = append([]string{"PATH=" + os.Getenv("PATH")}, env...), &complaints
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) } // so that nginx ends its workers
	if err := command.Start(); err != nil {
		b.Fatal(err)
	}
	running, exited := context.WithCancelCause(context.Background())
	go func() { exited(command.Wait()) }()
	b.Cleanup(func() { <-running.Done() })
	harness.Eventually(b, program+" to listen", func() bool {
		if running.Err() != nil {
			b.Fatalf("%s: %v: %s", program, context.Cause(running), &complaints)
		}
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return process{addr, command.Process.Pid}
}

func self(t testing.TB) string {
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func startBare(b *testing.B, kind, app string, certAndKey []string) process {
	addr := harness.FreeAddr(b)
	return startProcess(b, addr, []string{bareVariable + "=" + strings.Join(append([]string{kind, addr, app}, certAndKey...), " ")}, self(b))
}

func writeConfig(b *testing.B, name, text string) (dir, path string) {
	dir = b.TempDir()
	path = filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		b.Fatal(err)
	}
	return dir, path
}

const nginxConfig = `
daemon off;
user %s %s;
worker_processes auto;
pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	keepalive_requests 1000000000;
	upstream app { server %s; keepalive 256; keepalive_requests 1000000000; }
	server {
		listen %s reuseport;
		location / {
			proxy_pass http://app;
			proxy_http_version 1.1;
			proxy_set_header Connection "";
			proxy_buffering off;
			proxy_buffer_size 128k;
			proxy_buffers 4 128k;
		}
	}
}`

func startNginx(b *testing.B, app string) process {
	addr := harness.FreeAddr(b)
	me, err := user.Current()
	if err != nil {
		b.Fatal(err)
	}
	group, err := user.LookupGroupId(me.Gid)
	if err != nil {
		b.Fatal(err)
	}
	dir, config := writeConfig(b, "nginx.conf", fmt.Sprintf(nginxConfig, me.Username, group.Name, strings.TrimPrefix(app, "http://"), addr))
	return startProcess(b, addr, nil, "nginx", "-p", dir, "-e", "stderr", "-c", config)
}

const caddyConfig = `{
	admin off
	auto_https off
	servers {
		enable_full_duplex
	}
}
http://:%s {
	bind 127.0.0.1
	reverse_proxy %s {
		transport http {
			compression off
			keepalive_idle_conns_per_host 256
		}
	}
}
`

func startCaddy(b *testing.B, app string) process {
	addr := harness.FreeAddr(b)
	_, port, _ := net.SplitHostPort(addr)
	dir, config := writeConfig(b, "Caddyfile", fmt.Sprintf(caddyConfig, port, app))
	return startProcess(b, addr, []string{"HOME=" + dir}, "caddy", "run", "--config", config)
}
