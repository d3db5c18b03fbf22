package grants

import (
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// codeVariables list places to read code or certificates from.
	codeVariables = regexp.MustCompile(`^(PATH|NODE_PATH|PYTHONPATH|PYTHONHOME|VIRTUAL_ENV|CLASSPATH|JAVA_HOME|LD_LIBRARY_PATH|PLAYWRIGHT_BROWSERS_PATH|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|\w+_CA_BUNDLE)$`)
	// dataFile is a bare name that means a file even before the file exists.
	dataFile = regexp.MustCompile(`(?i)^[\w.-]+\.(db|sqlite3?|duckdb|jsonl?|log|txt|csv)$`)
	// shellWord is a word of a shell script, quoted or not.
	shellWord = regexp.MustCompile(`"[^"]*"|'[^']*'|[^\s"';&|<>()]+`)
)

// named finds the paths in a command: code, which the child may read, and data, which it may write too.
func (r Request) named() (code, data []string) {
	in := installations{own: r.Program, path: r.searchPath()}
	programs := []string{r.Program}
	if r.DirNamed {
		data = append(data, r.Dir)
	} else if isProject(r.Dir) || r.runsModuleInDir() {
		in.found = append(in.found, r.Dir) // for `npm start`, `uv run` or `python -m`
	}
	values := slices.Clone(r.Args)
	if i := slices.Index(values, "-c"); i >= 0 && i+1 < len(values) && isShell(r.Program) {
		words := shellWord.FindAllString(values[i+1], -1)
		values = slices.Delete(values, i, i+2)
		for _, word := range words {
			values = append(values, strings.Trim(word, `"'`))
		}
	}
	for _, variable := range r.Env {
		name, value, _ := strings.Cut(variable, "=")
		if !codeVariables.MatchString(name) {
			values = append(values, value)
			continue
		}
		for _, path := range filepath.SplitList(value) {
			in.found = append(in.found, r.absolute(path))
		}
	}
	for _, value := range values {
		for _, path := range r.pathsIn(value) {
			if isCode(path) {
				programs = append(programs, path)
			} else {
				data = append(data, path)
			}
		}
	}
	in.writable = r.writable(data)
	for _, program := range programs {
		in.addProgram(program)
	}
	return in.found, data
}

func (r Request) runsModuleInDir() bool {
	i := slices.Index(r.Args, "-m")
	if i < 0 || i+1 == len(r.Args) || isShared(r.Dir) {
		return false
	}
	top, _, _ := strings.Cut(r.Args[i+1], ".")
	return top != "" && (exists(r.absolute(top)) || exists(r.absolute(top+".py")))
}

// pathsIn reads one argument or variable: a path, --flag=path, a file: or sqlite: URL, or a list of absolute paths.
func (r Request) pathsIn(value string) []string {
	if path := r.absolute(value); value != "" && exists(path) {
		return []string{path}
	}
	if key, rest, found := strings.Cut(value, "="); found && !strings.ContainsAny(key, "/: ") {
		return r.pathsIn(rest)
	}
	if u, err := url.Parse(value); err == nil && u.Scheme != "" {
		path := u.Path + u.Opaque
		switch scheme, _, _ := strings.Cut(u.Scheme, "+"); {
		case scheme == "sqlite" && (filepath.Dir(path) == "/" || !isFolder(filepath.Dir(path))):
			return r.pathsIn(strings.TrimPrefix(path, "/")) // SQLAlchemy's three slashes are relative
		case scheme == "file", scheme == "unix", scheme == "sqlite":
			return r.pathsIn(path)
		}
		return nil
	}
	if filepath.IsAbs(value) && strings.ContainsAny(value, ",:") {
		var paths []string
		for item := range strings.FieldsFuncSeq(value, func(c rune) bool { return c == ',' || c == ':' }) {
			paths = append(paths, r.pathsIn(strings.TrimSpace(item))...)
		}
		return paths
	}
	// What does not exist yet counts if its folder does, which tells it from a URL's path such as /api/v1.
	path := r.absolute(value)
	if parent := filepath.Dir(path); (strings.Contains(value, "/") || dataFile.MatchString(value)) && parent != "/" && isFolder(parent) {
		return []string{path}
	}
	return nil
}

func (r Request) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(r.Dir, path)
}
