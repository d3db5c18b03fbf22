package kanna

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	commandReadSettings  = "settings.readAppSettings"
	commandPatchSettings = "settings.writeAppSettingsPatch"
	commandReadProvider  = "settings.readLlmProvider"
	commandWriteProvider = "settings.writeLlmProvider"
)

// settings is the part of Kanna's settings that the adapter reads.
type settings struct {
	ClaudeAuth struct {
		Tokens []object `json:"tokens"`
	} `json:"claudeAuth"`
	Servers          []object          `json:"customMcpServers"`
	DefaultProvider  string            `json:"defaultProvider"`
	ProviderDefaults map[string]object `json:"providerDefaults"`
	Models           []struct {
		ID       string   `json:"id"`
		Provider string   `json:"provider"`
		Aliases  []string `json:"aliases"`
	} `json:"customModels"`
}

// query runs a command that takes no parameters, and decodes its result.
func (c *client) query(ctx context.Context, command string, into any) error {
	result, err := c.command(ctx, command, object{})
	if err != nil {
		return err
	}
	return decode(result, into)
}

// patchSettings adds to a patch the secrets that it leaves out. Kanna replaces a list of
// tokens or a map of headers whole, and a caller, who sees them masked, cannot repeat them.
func (c *call) patchSettings(ctx context.Context, params object) (any, error) {
	unlock, err := c.lockEverywhere(ctx, "settings")
	if err != nil {
		return nil, err
	}
	defer unlock()
	var stored settings
	if err := c.client.query(ctx, commandReadSettings, &stored); err != nil {
		return nil, err
	}
	patch := params.object("patch")
	if auth := patch.object("claudeAuth"); auth["tokens"] != nil {
		if auth["tokens"], err = mergeTokens(stored.ClaudeAuth.Tokens, auth["tokens"]); err != nil {
			return nil, err
		}
		patch["claudeAuth"] = encode(auth)
	}
	servers := patch.object("customMcpServers")
	for operation := range servers {
		if servers[operation], err = stored.completeChange(operation, servers.object(operation)); err != nil {
			return nil, err
		}
		patch["customMcpServers"] = encode(servers)
	}
	result, err := c.client.run(ctx, commandPatchSettings, object{"patch": encode(patch)})
	if err == nil && (servers["create"] != nil || servers["update"] != nil) {
		c.awaitServerTest(ctx, stored)
	}
	return result, err
}

// awaitServerTest waits while Kanna tries the server that was just saved. It writes
// the outcome into the settings, and of two writes that overlap it loses one.
func (c *call) awaitServerTest(ctx context.Context, before settings) {
	const testTimeout = 12 * time.Second // Kanna gives a server ten
	ctx, cancel := context.WithTimeout(ctx, testTimeout)
	defer cancel()
	underTest := func(server object) bool {
		return server.object("lastTest").text("status") == "pending" && !sameJSON(server["lastTest"], before.server(server.text("id"))["lastTest"])
	}
	for sleep(ctx, c.pace.settle) == nil {
		var now settings
		if c.client.query(ctx, commandReadSettings, &now) != nil || !slices.ContainsFunc(now.Servers, underTest) {
			return
		}
	}
}

func (s settings) server(id string) object {
	if i := indexByID(s.Servers, id); i >= 0 {
		return s.Servers[i]
	}
	return nil
}

func indexByID(list []object, id string) int {
	return slices.IndexFunc(list, func(o object) bool { return o.text("id") == id })
}

// mergeTokens lays each entry over the stored one of its id, or adds it. A null
// token removes its entry, and an empty list all of them.
func mergeTokens(stored []object, patch jsontext.Value) (jsontext.Value, error) {
	var entries []object
	if err := decode(patch, &entries); err != nil || len(entries) == 0 {
		return patch, err
	}
	for _, entry := range entries {
		id := strings.TrimSpace(entry.text("id")) // as Kanna stores it
		switch i := indexByID(stored, id); {
		case id == "" || i < 0 && entry.text("token") == "":
			return nil, notFound{"Token", id, "read_app_settings gives the ids, and a new entry needs an id and its token"}
		case i < 0:
			stored = append(stored, entry)
		case entry["token"].Kind() == 'n':
			stored = slices.Delete(stored, i, i+1)
		default:
			maps.Copy(stored[i], entry)
		}
	}
	return encode(stored), nil
}

// completeChange returns one operation on a saved MCP server, with what it leaves out filled in.
func (s settings) completeChange(operation string, change object) (jsontext.Value, error) {
	stored := s.server(change.text("id"))
	if stored == nil && operation != "create" { // Kanna acknowledges most of these
		return nil, notFound{"MCP server", change.text("id"), "read_app_settings gives the ids"}
	}
	switch operation {
	case "update":
		patch, err := completeServerPatch(stored, change.object("patch"))
		change["patch"] = encode(patch)
		return encode(change), err
	case "setOAuthState":
		patch, err := completeServerPatch(stored, object{"oauth": change["oauth"]})
		change["oauth"] = patch["oauth"]
		return encode(change), err
	}
	return encode(change), nil
}

func completeServerPatch(stored, patch object) (object, error) {
	merged := mergePatch(stored, patch)
	hosts := func(server object) object {
		headers := server.object("headers")
		maps.DeleteFunc(headers, func(name string, _ jsontext.Value) bool { return !strings.EqualFold(name, "Host") })
		return object{"Host": encode(headers)}
	}
	// Header names ignore letter case, so "authorization" replaces "Authorization".
	if given := patch.object("headers"); given != nil {
		headers := merged.object("headers")
		maps.DeleteFunc(headers, func(name string, _ jsontext.Value) bool {
			return given[name] == nil && slices.ContainsFunc(slices.Collect(maps.Keys(given)), func(g string) bool { return strings.EqualFold(g, name) })
		})
		merged["headers"] = encode(headers)
	}
	oauth := merged.object("oauth")
	err := cmp.Or(
		checkNotMoved(firstChange(stored, merged, "command", "args", "cwd"), merged, patch, "env", "args"),
		checkNotMoved(cmp.Or(firstChange(stored, merged, "url"), firstChange(hosts(stored), hosts(merged), "Host")), merged, patch, "headers", "oauth", "url"),
		checkNotMoved(firstChange(stored.object("oauth"), oauth, "issuer", "metadata", "flow"), oauth, patch.object("oauth"), "tokens", "clientByIssuer"),
	)
	maps.DeleteFunc(merged, func(name string, _ jsontext.Value) bool { return patch[name] == nil })
	return merged, err
}

// firstChange names the first of the members that is set anew, if any is.
func firstChange(before, after object, names ...string) string {
	for _, name := range names {
		if after[name] != nil && !sameJSON(before[name], after[name]) {
			return name
		}
	}
	return ""
}

// checkNotMoved refuses to let stored secrets follow a changed destination. Those that the caller gave are its own.
func checkNotMoved(destination string, merged, patch object, secrets ...string) error {
	given := mergePatch(nil, patch)
	for _, name := range secrets {
		if destination != "" && !isEmpty(merged[name]) && !sameJSON(merged[name], given[name]) {
			return fmt.Errorf("nothing was changed: with a new %s, what is stored under %s would go to another program or address. "+
				"Give all of %[2]s anew, with null for each entry to remove, or delete the server and create it again", destination, name)
		}
	}
	return nil
}

// writeProvider keeps the stored key if none is given.
func (c *call) writeProvider(ctx context.Context, params object) (any, error) {
	if params["apiKey"] == nil {
		var stored object
		if err := c.client.query(ctx, commandReadProvider, &stored); err != nil {
			return nil, err
		}
		moved := firstChange(stored, params, "provider") != "" || params.text("provider") == "custom" && firstChange(stored, params, "baseUrl") != ""
		if moved && stored.text("apiKey") != "" {
			return nil, errors.New("nothing was changed: the stored key would go to another provider or address. Give that one's apiKey")
		}
		params["apiKey"] = encode(stored.text("apiKey"))
	}
	return c.client.command(ctx, commandWriteProvider, params)
}
