package grants

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// Each list is patterns for the entries of a folder.
const (
	// projectMarks show the top of a program's source.
	projectMarks = "package.json node_modules pyproject.toml setup.py requirements.txt go.mod deno.json Gemfile composer.json *.csproj"
	// prefixMarks show a folder that holds one installation: a venv, conda, pyenv, asdf, Node, Python, Go or Java.
	prefixMarks = "pyvenv.cfg conda-meta shims include go.env release"
	// prefixParts are all that is granted of a folder that holds other things too.
	prefixParts = "bin sbin lib lib64 libexec"
	// besideProgram is what a compiled program may load from its own folder.
	besideProgram = "*.so *.so.* *.dll *.pak *.dat *.bin *.deps.json *.runtimeconfig.json lib locales _internal"
)

var (
	script = regexp.MustCompile(`(?i)\.([cm]?[jt]s|py|pyz|sh|rb|php|pl|jar|dll|go)$`)
	shells = []string{"sh", "bash", "dash", "zsh", "env"}
	// runtimes are looked for on PATH when a shell or uv may start any of them.
	runtimes = []string{"node", "npx", "python", "python3", "uv", "uvx", "bun", "deno", "go", "java"}
	// interpreter is all that a link or a #! line may lead to, if the child could have written it.
	interpreter = regexp.MustCompile(`^(python|pypy|node|bun|deno|ruby|perl|php|java|uvx?|env|(ba|da|z)?sh|busybox)[\d.]*t?$`)
	venvBase    = regexp.MustCompile(`(?m)^home\s*=\s*(/[^\r\n]*)`)
)

// installations gathers what programs need in order to run.
type installations struct {
	own      string   // the command's program
	path     []string // the child's PATH
	writable []string
	seen     []string
	found    []string
}

func (r Request) searchPath() []string {
	path := os.Getenv("PATH")
	for _, variable := range r.Env {
		if value, found := strings.CutPrefix(variable, "PATH="); found {
			path = value
		}
	}
	return filepath.SplitList(path)
}

// addProgram adds a program or script, each link on the way to it, and its interpreter.
func (in *installations) addProgram(program string) {
	if slices.Contains(in.seen, program) || !isCode(program) {
		return
	}
	in.seen = append(in.seen, program)
	r := follow(program)
	if slices.ContainsFunc(r.links, func(link string) bool { return !in.mayLead(link, r.end) }) {
		in.found = append(in.found, program) // for the plan to refuse, with a note
		return
	}
	in.found = append(in.found, r.end)
	for _, link := range r.links {
		if !isFolder(link) {
			in.addPrefix(link)
		}
	}
	if !in.addPrefix(r.end) {
		in.addFolder(r.end, program == in.own && shebang(r.end) != nil)
	}
	for _, word := range shebang(r.end) {
		if !strings.Contains(word, "/") || filepath.IsAbs(word) && in.mayLead(r.end, follow(word).end) {
			in.addByName(word)
		}
	}
	// The env of `#!/usr/bin/env node` starts nothing else.
	if name := filepath.Base(program); name == "uv" || name == "uvx" || isShell(program) && (name != "env" || program == in.own) {
		for _, runtime := range runtimes {
			in.addByName(runtime)
		}
	}
}

// mayLead keeps a child from pointing a link or a #! line at another project, to read it at its next start.
func (in *installations) mayLead(from, to string) bool {
	return !canReplace(from, in.writable) || withinAny(to, in.writable) || interpreter.MatchString(filepath.Base(to))
}

func (in *installations) addByName(name string) {
	if filepath.IsAbs(name) {
		in.addProgram(name)
		return
	}
	for _, folder := range in.path {
		if program := filepath.Join(folder, name); filepath.IsAbs(program) && isCode(program) {
			in.addProgram(program)
			return
		}
	}
}

// addPrefix adds the installation of a file that is in node_modules or in a folder of programs.
func (in *installations) addPrefix(file string) (found bool) {
	if project, _, found := strings.Cut(file, "/node_modules/"); found {
		in.found = append(in.found, project+"/node_modules", project+"/package.json")
		return true
	}
	folder := filepath.Dir(file)
	if !slices.Contains([]string{"bin", "sbin", "shims", "libexec"}, filepath.Base(folder)) {
		return false
	}
	prefix := filepath.Dir(folder)
	if isShared(prefix) || len(matches(prefix, prefixMarks+" "+projectMarks)) == 0 {
		in.found = append(append(in.found, folder), matches(prefix, prefixParts)...)
		return true
	}
	in.found = append(in.found, prefix)
	if base := venvBase.FindStringSubmatch(head(filepath.Join(prefix, "pyvenv.cfg"))); base != nil {
		in.addProgram(filepath.Join(base[1], "python3"))
		if project := filepath.Dir(prefix); isProject(project) {
			in.found = append(in.found, project) // which `pip install -e` refers to
		}
	}
	return true
}

// addFolder adds a script's project or else its folder, or the libraries beside a compiled program.
// Only the command's own program is a script by its #! alone, since a child could write one into its data.
func (in *installations) addFolder(file string, isScript bool) {
	folder := filepath.Dir(file)
	if !isScript && !script.MatchString(file) {
		if !isShared(folder) {
			in.found = append(in.found, matches(folder, besideProgram)...)
		}
		return
	}
	top := ""
	for above := folder; above != "/"; above = filepath.Dir(above) {
		if top == "" && isProject(above) {
			top = above
		}
		in.found = append(in.found, filepath.Join(above, "node_modules")) // Node looks in each
	}
	if top != "" {
		in.found = append(in.found, top)
	} else if !isShared(folder) {
		in.found = append(in.found, folder)
	}
}

// isShared knows the folders that hold much besides one program, such as a person's keys.
func isShared(folder string) bool {
	return slices.Contains([]string{"/", "/root", "/home", "/opt", "/srv", "/tmp", "/var", "/var/tmp", "/mnt", "/etc", os.Getenv("HOME")}, folder) ||
		filepath.Dir(folder) == "/home" || filepath.Base(folder) == ".local"
}

func isProject(folder string) bool {
	return !isShared(folder) && len(matches(folder, projectMarks)) > 0
}

func isShell(program string) bool { return slices.Contains(shells, filepath.Base(program)) }

// isCode does not go by the mode alone, since on some file systems every file is executable.
func isCode(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	if script.MatchString(follow(path).end) {
		return true
	}
	start := head(path)
	return info.Mode()&0o111 != 0 && (start == "" && info.Size() > 0 || strings.HasPrefix(start, "#!") || strings.HasPrefix(start, "\x7fELF"))
}

// shebang gives the words after a script's #!.
func shebang(file string) []string {
	line, _, _ := strings.Cut(head(file), "\n")
	if words, found := strings.CutPrefix(line, "#!"); found {
		return strings.Fields(words)
	}
	return nil
}

// head is the start of a regular file, or "" if it cannot be read.
func head(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	// A child may have put a pipe there since. This open does not wait for one, and ReadAt refuses it.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	start, _ := io.ReadAll(io.NewSectionReader(file, 0, 1024))
	return string(start)
}
