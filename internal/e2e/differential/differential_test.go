// Package differential uses real servers with the official TypeScript client, directly
// and through Postern, and fails on any difference that policy or a mask does not explain.
package differential

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/wire"
)

func TestMain(m *testing.M) { harness.Main(m) }

type route struct {
	launch
	Token    string `json:"token,omitempty"`
	Revision string `json:"revision,omitempty"` // empty for the client's latest of 2025
	ListOnly bool   `json:"listOnly"`
}

type task struct {
	server
	Routes map[string]route `json:"routes"`
}

// transcript holds the answers of one route, by step.
type transcript map[string]any

func TestPosternChangesNothing(t *testing.T) {
	harness.NodeModules(t)
	api := startAPI(t)
	type upstream struct {
		Type string `json:"type"`
		launch
	}
	var tasks []task
	alone, merged := map[string]upstream{}, map[string]upstream{}
	for _, s := range servers(api) {
		copies := make([]launch, 3) // a child keeps state, so each way has its own
		for i := range copies {
			switch {
			case !s.http:
				copies[i] = s.child(t, "")
			case i == 0:
				copies[i] = s.serve(t)
			default:
				copies[i] = copies[0]
			}
		}
		copies[2].Prefix = s.Name + "_"
		tasks = append(tasks, task{s, map[string]route{"direct": {launch: copies[0]}}})
		alone[s.Name], merged[s.Name] = upstream{"mcp", copies[1]}, upstream{"mcp", copies[2]}
	}
	start := func(upstreams map[string]upstream) string {
		s := harness.Start(t, harness.Options{Config: "upstreams: " + toJSON(upstreams)})
		for name := range upstreams { // /mcp does not wait for a child that is slow to start
			_, err := s.Connect(harness.Client{Path: "/mcp/" + name}).ListTools(t.Context(), nil)
			must(t, err)
		}
		return s.URL + "/mcp"
	}
	aloneURL, mergedURL := start(alone), start(merged)
	for _, k := range tasks {
		own, shared := launch{URL: aloneURL + "/" + k.Name}, launch{URL: mergedURL, Prefix: k.Name + "_"}
		k.Routes["alone in 2025"] = route{own, harness.Password, "", false}
		k.Routes["alone in 2026"] = route{own, harness.Password, harness.Revision2026, true}
		k.Routes["merged in 2025"] = route{shared, harness.Password, "", true}
		k.Routes["merged in 2026"] = route{shared, harness.Password, harness.Revision2026, false}
	}

	transcripts := runClient(t, map[string]any{"api": api, "servers": tasks})
	for _, k := range tasks {
		t.Run(k.Name, func(t *testing.T) {
			direct, worked := transcripts[k.Name]["direct"], 0
			for step, answer := range direct {
				if strings.HasPrefix(step, "call ") && !failed(answer) || k.ListOnly && strings.HasPrefix(step, "list tools") {
					worked++
				}
			}
			if t.Logf("%d steps, %d of them tools that work directly", len(direct), worked); worked == 0 {
				t.Error("so nothing was compared")
			}
			for name, r := range k.Routes {
				compare(t, name, r, direct, transcripts[k.Name][name])
			}
		})
	}
}

func runClient(t *testing.T, job any) (transcripts map[string]map[string]transcript) {
	var stderr bytes.Buffer
	client := exec.CommandContext(t.Context(), harness.Need(t, "node"), "testdata/client.mjs")
	client.Stdin, client.Stderr = strings.NewReader(toJSON(job)), &stderr
	output, err := client.Output()
	if err != nil {
		t.Fatalf("the client failed: %v\n%s", err, &stderr)
	}
	must(t, json.Unmarshal(varying.ReplaceAll(output, []byte("…")), &transcripts))
	return transcripts
}

// varying matches what differs between any two runs: scratch folders, random markers, and times as the servers write them.
var varying = regexp.MustCompile(`/\d+/scratch|untrusted-data-[0-9a-f-]{36}|` +
	`(\d{4}-\d\d-\d\dT|\w{3} \w{3} \d\d \d{4} )?\d+(:|%3A)\d\d(:|%3A)\d\d(\.\d+|\p{Zs}[AP]M)?`)

func compare(t *testing.T, name string, r route, direct, through transcript) {
	const maxShown = 5
	var differences []string
	steps := maps.Clone(direct)
	maps.Copy(steps, through)
	for _, step := range slices.Sorted(maps.Keys(steps)) {
		isList := strings.HasPrefix(step, "list ")
		if r.ListOnly && !isList && step != "about" || refusedByBoth(direct[step], through[step]) || r.Revision != "" && unknownToBoth(direct[step], through[step]) {
			continue
		}
		if where := difference("", direct[step], through[step], !isList, r.Revision != ""); where != "" {
			differences = append(differences, fmt.Sprintf("%.200s: %s", step, where))
		}
	}
	if len(differences) > 0 {
		t.Errorf("%s: %d differences, among them:\n%s", name, len(differences), strings.Join(differences[:min(len(differences), maxShown)], "\n"))
	}
}

func failed(answer any) bool {
	return at(answer, "error") != nil || at(answer, "result", "isError") == true
}

// refusedByBoth is true where the schema check stopped arguments that the app refuses too, in its own words.
func refusedByBoth(direct, through any) bool {
	return at(through, "result", "_meta", "postern/refusal", "rule") == "schema" && failed(direct) && toJSON(at(direct, "requests")) == "[]"
}

// unknownToBoth allows for the HTTP 404 that goes with "method not found" in 2026, and which the client reports in its place.
func unknownToBoth(direct, through any) bool {
	return toJSON(at(direct, "error", "code")) == "-32601" && strings.Contains(toJSON(at(through, "error", "message")), "-32601")
}

// eraFields are the paths that one protocol era has and the other lacks.
var eraFields = regexp.MustCompile(`^\.(execution|result\.(resultType|ttlMs|cacheScope|_meta\.io\.modelcontextprotocol/serverInfo))$`)

// difference returns the first place where two values differ, or "". What reaches the app, and lists, may not be masked.
func difference(path string, direct, through any, mayMask, otherEra bool) string {
	if otherEra && eraFields.MatchString(path) {
		return ""
	}
	if branches, _ := at(through, "anyOf").([]any); strings.HasPrefix(path, ".outputSchema") && len(branches) == 2 && at(branches[1], "pattern") == regexp.QuoteMeta(wire.Placeholder) {
		through = branches[0] // it is widened to allow a masked value
	}
	mayMask = mayMask && path != ".requests"
	d, directIsMap := members(direct)
	p, throughIsMap := members(through)
	if directIsMap && throughIsMap || path == ".result._meta" {
		keys := slices.Concat(slices.Collect(maps.Keys(d)), slices.Collect(maps.Keys(p)))
		for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
			if where := difference(path+"."+key, d[key], p[key], mayMask, otherEra); where != "" {
				return where
			}
		}
		return ""
	}
	if text, ok := through.(string); toJSON(direct) == toJSON(through) || ok && mayMask && isMasked(text, direct) {
		return ""
	}
	return fmt.Sprintf("%s is %.400s directly, and %.400s through Postern", path, toJSON(direct), toJSON(through))
}

// isMasked reports whether the text is the value with placeholders for some of it.
func isMasked(text string, value any) bool {
	original, _ := value.(string)
	pattern := strings.ReplaceAll(regexp.QuoteMeta(text), regexp.QuoteMeta(wire.Placeholder), ".+")
	return text == wire.Placeholder || strings.Contains(text, wire.Placeholder) && regexp.MustCompile("^"+pattern+"$").MatchString(original)
}

// members takes the elements of a list as members too.
func members(value any) (map[string]any, bool) {
	if list, ok := value.([]any); ok {
		indexed := map[string]any{"length": len(list)}
		for i, element := range list {
			indexed[fmt.Sprint(i)] = element
		}
		return indexed, true
	}
	object, ok := value.(map[string]any)
	return object, ok
}

func at(value any, path ...string) any {
	for _, key := range path {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}

func toJSON(value any) string {
	text, _ := json.Marshal(value) // each came from JSON, or is made of strings
	return string(text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
