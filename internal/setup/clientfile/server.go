package clientfile

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Server is one entry of a file.
type Server struct {
	Name      string
	Workspace string // the project whose file it is in

	Command []string
	Env     map[string]string
	EnvFile string
	Dir     string

	URL     string
	SSE     bool
	Headers map[string]string

	Unused []string // keys that Postern has no use for
	Fault  error    // why the server cannot be taken over
}

// scalar is a text, or a number or truth value as it was written.
type scalar string

// UnmarshalJSON implements [json.Unmarshaler].
func (s *scalar) UnmarshalJSON(text []byte) error {
	switch jsontext.Value(text).Kind() {
	case '0', 't', 'f':
		*s = scalar(text)
		return nil
	}
	return json.Unmarshal(text, (*string)(s))
}

// words is a list of texts, or one alone.
type words []string

// UnmarshalJSON implements [json.Unmarshaler].
func (w *words) UnmarshalJSON(text []byte) error {
	switch jsontext.Value(text).Kind() {
	case 'n':
		return nil
	case '[':
	default:
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	var items []scalar
	err := json.Unmarshal(text, &items)
	for _, item := range items {
		*w = append(*w, string(item))
	}
	return err
}

type entry struct {
	Type          string `json:"type"`
	Transport     string `json:"transport"`
	TransportType string `json:"transportType"` // Cline
	Disabled      bool   `json:"disabled"`
	Enabled       *bool  `json:"enabled"`

	Command words              `json:"command"`
	Args    words              `json:"args"`
	Env     map[string]*scalar `json:"env"`
	EnvFile string             `json:"envFile"`
	Cwd     string             `json:"cwd"`

	URL       string             `json:"url"`
	ServerURL string             `json:"serverUrl"` // Windsurf
	HTTPURL   string             `json:"httpUrl"`   // Gemini CLI
	Headers   map[string]*scalar `json:"headers"`
}

func (e entry) address() string { return strings.TrimSpace(cmp.Or(e.URL, e.ServerURL, e.HTTPURL)) }

// settled matches the keys that are read, and those that only describe a server.
var settled = regexp.MustCompile(`(?i)^(type|transport(Type)?|disabled|enabled|command|args|env|env_?File|cwd|(server|http)?_?url|headers|` +
	`name|description|version|gallery|source|_?comment|//.*)$`)

var knownType = regexp.MustCompile(`^(|stdio|local|sse|remote|http|streamable[-_]?(http)?)$`)

func readServer(name string, value jsontext.Value, workspace string) Server {
	var e entry
	if err := json.Unmarshal(value, &e, anyCase); err != nil {
		return Server{Name: name, Fault: explain(err)}
	}
	s := Server{Name: name, Workspace: workspace}
	var keys entries
	_ = json.Unmarshal(value, &keys) // it has just been read as an object
	s.Unused = slices.DeleteFunc(slices.Sorted(maps.Keys(keys)), settled.MatchString)

	hasCommand := len(e.Command) > 0 && strings.TrimSpace(e.Command[0]) != ""
	switch kind := strings.ToLower(strings.TrimSpace(cmp.Or(e.Type, e.Transport, e.TransportType))); {
	case e.Disabled || e.Enabled != nil && !*e.Enabled:
		s.Fault = errors.New("it is switched off")
	case !knownType.MatchString(kind):
		s.Fault = errors.New("its type is none of stdio, http and sse")
	case hasCommand && e.address() != "" && kind == "":
		s.Fault = errors.New("it has both a command and a url; remove one")
	case hasCommand && (e.address() == "" || kind == "stdio"):
		s.Env, s.EnvFile, s.Dir = texts(e.Env), e.EnvFile, e.Cwd
		s.Command, s.Fault = e.commandLine()
		s.unwrapRemote()
	case e.address() != "":
		s.URL, s.SSE, s.Headers = e.address(), kind == "sse", texts(e.Headers)
	default:
		s.Fault = errors.New("it has neither a command nor a url")
	}
	return s
}

// texts leaves out a null, by which VS Code unsets a variable.
func texts(values map[string]*scalar) map[string]string {
	out := map[string]string{}
	for name, value := range values {
		if value != nil {
			out[strings.TrimSpace(name)] = string(*value)
		}
	}
	return out
}

// windowsLauncher is a program that has the same name elsewhere, without the folder and the ending.
var windowsLauncher = regexp.MustCompile(`(?i)^(?:.*\\)?(npx|npm|node|uvx?|bunx?|docker|cmd)(?:\.exe|\.cmd)?$`)

func (e entry) commandLine() ([]string, error) {
	command := slices.Concat(e.Command, e.Args)
	command[0] = strings.TrimSpace(command[0])
	if len(command) > 2 && strings.EqualFold(windowsLauncher.ReplaceAllString(command[0], "$1"), "cmd") && strings.EqualFold(command[1], "/c") {
		command = command[2:]
	}
	command[0] = windowsLauncher.ReplaceAllString(command[0], "$1")
	// Cursor takes a whole command line as the command.
	if _, err := os.Stat(command[0]); err != nil && len(command) == 1 && strings.Contains(command[0], " ") {
		if strings.ContainsAny(command[0], `"'\|&;<>`) {
			return nil, errors.New("its command is a line for a shell; put the program in command, and each argument in args")
		}
		command = strings.Fields(command[0])
	}
	if len(command) == 0 || command[0] == "" {
		return nil, errors.New("its command names no program")
	}
	return command, nil
}

// unwrapRemote turns `npx mcp-remote URL`, by which a client of stdio servers reaches one over HTTP, into that URL.
func (s *Server) unwrapRemote() {
	at := slices.IndexFunc(s.Command, func(word string) bool { return word == "mcp-remote" || strings.HasPrefix(word, "mcp-remote@") })
	if at < 0 || at+1 == len(s.Command) || !strings.HasPrefix(s.Command[at+1], "http") || s.EnvFile != "" {
		return
	}
	headers, unused := map[string]string{}, maps.Clone(s.Env)
	for rest := s.Command[at+2:]; len(rest) > 0; rest = rest[1:] {
		if rest[0] == "--allow-http" {
			continue
		}
		if rest[0] != "--header" || len(rest) == 1 {
			return // it does more than a URL can say
		}
		rest = rest[1:]
		name, value, _ := strings.Cut(rest[0], ":")
		for variable, text := range s.Env { // mcp-remote fills these in itself
			if reference := "${" + variable + "}"; strings.Contains(value, reference) {
				value = strings.ReplaceAll(value, reference, text)
				delete(unused, variable)
			}
		}
		headers[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	if len(unused) == 0 {
		s.URL, s.Headers, s.Command, s.Env, s.Dir = s.Command[at+1], headers, nil, nil, ""
	}
}
