package grants

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const binary = "\x7fELF"

// layOut makes files from lines of "name", "name = content" or "name -> target", where @ is the folder that it returns.
func layOut(t *testing.T, layout string) string {
	top := follow(t.TempDir()).end
	t.Setenv("HOME", top+"/ann")
	for line := range strings.Lines(strings.ReplaceAll(layout, "@", top)) {
		name, target, isLink := strings.Cut(strings.TrimSpace(line), " -> ")
		name, content, _ := strings.Cut(name, " = ")
		path := filepath.Join(top, name)
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if isLink {
			err = os.Symlink(target, path)
		} else if name != "" {
			err = os.WriteFile(path, []byte(content), 0o700)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return top
}

const machine = `
	ann/.ssh/key
	ann/lone.py
	ann/.nvm/versions/v24/bin/node = ` + binary + `
	ann/.nvm/versions/v24/include/node.h
	ann/.nvm/versions/v24/bin/npx -> ../lib/node_modules/npm/npx.js
	ann/.nvm/versions/v24/lib/node_modules/npm/npx.js = #!/usr/bin/env node
	ann/.pyenv/shims/python3 = #!/usr/bin/env bash
	ann/.pyenv/versions/3/bin/python3 = ` + binary + `
	ann/.pyenv/versions/3/include/Python.h
	ann/.cargo/bin/tool = ` + binary + `
	ann/.cargo/credentials.toml
	ann/.local/bin/served -> ../share/pipx/served/bin/served
	ann/.local/share/keyrings/login
	ann/.local/share/pipx/served/bin/served = #!@/ann/.local/share/pipx/served/bin/python
	ann/.local/share/pipx/served/bin/python -> @/ann/.pyenv/versions/3/bin/python3
	ann/.local/share/pipx/served/pyvenv.cfg = home = @/ann/.pyenv/versions/3/bin
	code/package.json
	code/dist/index.js
	code/node_modules/a/index.js
	site/postern.yaml
	site/notes.txt
	site/shared/a
	site/shared/out -> @/ann/.ssh
	site/app.db
	site/served.py
	disk/a
	mounted -> disk
	app/server.js
	app/node_modules -> @/ann
	app/stdio -> @/code/dist/index.js
	app/planted.js = #!/usr/bin/env @/code/dist/index.js ../../../../../code/dist/index.js
	app/.venv/bin/python -> @/ann/.pyenv/versions/3/bin/python3
	out/data.txt = #!/bin/sh
	out/app.db.log -> @/ann/.ssh
	out/other`

func TestWhatACommandIsGranted(t *testing.T) {
	const nvm = "ann/.nvm/versions/v24/"
	for _, c := range []struct{ command, env, dir, reads, writes, lacks string }{
		{command: "@/" + nvm + "bin/npx -y server shared", reads: nvm + "bin/node " + nvm + "lib/node_modules/npm/a", writes: "site/shared/new", lacks: "site/notes.txt"},
		{command: "@/ann/.pyenv/shims/python3 @/ann/lone.py", reads: "ann/.pyenv/versions/3/lib/os.py ann/lone.py", lacks: "ann/other"},
		{command: "@/ann/.local/bin/served", reads: "ann/.local/share/pipx/served/lib/a ann/.pyenv/versions/3/lib/os.py", lacks: "ann/.local/share/keyrings/login"},
		{command: "@/ann/.cargo/bin/tool", reads: "ann/.cargo/bin/tool", lacks: "ann/.cargo/credentials.toml"},
		{command: "node @/code/dist/index.js", reads: "code/dist/index.js code/package.json code/node_modules/a/index.js"},
		{command: "/bin/sh|-c|exec node '@/code/dist/index.js' @/disk 2>&1", reads: nvm + "bin/node code/package.json", writes: "disk/a"},
		{command: "x --db=app.db --log new.log --url http://localhost:3000/ /api/v1", writes: "site/app.db site/app.db-wal site/new.log", lacks: "site/notes.txt site/3000"},
		{command: "python3 -m served", reads: "site/served.py", lacks: "site/postern.yaml"},
		{command: "x sqlite:///app.db file://@/disk", writes: "site/app.db disk/a"},
		{command: "x", env: "ROOTS=@/disk,@/out", writes: "disk/a out/other"},
		{command: "x", env: "PYTHONPATH=@/disk:@/out", reads: "disk/a out/other"},
		{command: "x", env: "PROMPT=a / b . c", lacks: "disk/a site/notes.txt"},
		{command: "x @/mounted", writes: "disk/a"},
		{command: "x . postern.yaml", writes: "site/notes.txt site/new", lacks: "site/postern.yaml site/POSTERN.YAML site/postern.yaml.bak site/data/homes/other"},
		{command: "x", dir: "disk", writes: "disk/new"},
		// What a child may have planted in its own folders gains it nothing at the next start.
		{command: "x shared shared/out", writes: "site/shared/a"},
		{command: "node server.js", dir: "app", writes: "app/new"},
		{command: "node server.js stdio", dir: "app", lacks: "code/dist/index.js code/package.json"},
		{command: "node planted.js", dir: "app", lacks: "code/dist/index.js code/package.json"},
		{command: "@/app/.venv/bin/python", dir: "app", reads: "ann/.pyenv/versions/3/lib/os.py"},
		{command: "x @/out/data.txt", lacks: "out/other"},
		{command: "x @/out/app.db @/out/app.db.log", writes: "out/app.db"},
	} {
		top := layOut(t, machine)
		t.Setenv("PATH", top+"/"+nvm+"bin:/usr/bin:/bin")
		words := strings.Split(strings.ReplaceAll(c.command, "@", top), map[bool]string{true: "|", false: " "}[strings.Contains(c.command, "|")])
		r := Request{
			Program: words[0], Args: words[1:], Env: []string{strings.ReplaceAll(c.env, "@", top)}, Dir: top + "/site", Home: top + "/site/data/homes/app",
			Own: Own{Hidden: []string{top + "/site/postern.yaml", top + "/site/data"}},
		}
		if r.DirNamed = c.dir != ""; r.DirNamed {
			r.Dir = filepath.Join(top, c.dir)
		}
		s, err := Plan(r)
		if err != nil {
			t.Fatal(err)
		}
		expect := func(names string, read, write bool) {
			for name := range strings.FieldsSeq(names) {
				if path := filepath.Join(top, name); s.Allows(path, Read) != read || s.Allows(path, Write) != write {
					t.Errorf("%s %s: may read %s: %t; may write it: %t", c.command, c.env, name, s.Allows(path, Read), s.Allows(path, Write))
				}
			}
		}
		expect(c.reads, true, false)
		expect(c.writes, true, true)
		expect(c.lacks+" ann/.ssh/key", false, false)
	}
}

func TestLinksToAndAmongPosternsFilesAreProtected(t *testing.T) {
	top := layOut(t, `
		current -> release
		release/postern.yaml
		release/policy/team.rego -> ../../team/rules.rego
		team/rules.rego
		team/readme
		roots.pem`)
	s, err := Plan(Request{
		Program: "x", Args: []string{top, "/usr/share", "/etc/passwd"}, Dir: "/", Home: top + "/data/homes/app",
		Own: Own{Hidden: []string{top + "/current/postern.yaml", top + "/current/policy"}, ReadOnly: []string{top + "/roots.pem"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	for path, most := range map[string]Access{
		top + "/release/postern.yaml": -1, top + "/team/rules.rego": -1, top + "/team/readme": Replace,
		top + "/current": Read, top + "/release": Read, top + "/team": Read, top + "/roots.pem": Read, "/usr/share": Read, "/etc/passwd": Read,
	} {
		for access := Read; access <= Replace; access++ {
			if s.Allows(path, access) != (access <= most) {
				t.Errorf("%s: access %d is allowed: %t", path, access, access > most)
			}
		}
	}
}

func TestTheRootFolderIsWritableOnlyWhenAskedFor(t *testing.T) {
	for _, write := range [][]string{nil, {"/"}} {
		s, err := Plan(Request{Program: "x", Env: []string{"BASE_PATH=/"}, Dir: "/", DirNamed: true, Home: t.TempDir() + "/homes/app", Write: write})
		if err != nil {
			t.Fatal(err)
		}
		if got := s.Allows("/etc/profile", Write); got != (write != nil) {
			t.Errorf("with write: %q, /etc is writable: %t", write, got)
		}
	}
}

func TestBackupsOfADotFileAreHidden(t *testing.T) {
	var hidden protected
	hidden.add("/site/.postern.yaml")
	for name, want := range map[string]bool{".postern.yaml~": true, ".postern.yaml.swp": true, "#.postern.yaml#": true, ".profile": false} {
		if got := hidden.has("/site/" + name); got != want {
			t.Errorf("%s is hidden: %t", name, got)
		}
	}
}

// A running child can swap its files while a reload looks at them.
func TestAFileThatTurnsIntoAPipeDoesNotHangThePlan(t *testing.T) {
	top := layOut(t, "file = text")
	if err := syscall.Mkfifo(top+"/pipe", 0o600); err != nil {
		t.Fatal(err)
	}
	swapped := make(chan struct{})
	go func() {
		defer close(swapped)
		for range 2000 {
			for _, name := range []string{"/pipe", "/file"} {
				_ = os.Link(top+name, top+"/next")
				_ = os.Rename(top+"/next", top+"/named")
			}
		}
	}()
	for {
		select {
		case <-swapped:
			if got := head(top + "/named"); got != "text" {
				t.Errorf("the file starts with %q", got)
			}
			return
		default:
			head(top + "/named")
		}
	}
}
