package kannatest

import (
	"crypto/rand"
	"maps"
	"slices"
)

func defaultSettings() Object {
	return Object{
		"analyticsEnabled": false, "theme": "system",
		"claudeAuth": Object{"tokens": []any{}}, "subagents": []Object{}, "customMcpServers": []Object{},
	}
}

// settingsCommand masks nothing, and every write answers with all the settings.
func (s *StandIn) settingsCommand(name string, params Value) (any, bool) {
	switch name {
	case "settings.readAppSettings", "settings.writeAppSettings":
	case "settings.writeAppSettingsPatch":
		s.patch(params.Get("patch"))
	case "appSettings.setClaudeAuth":
		s.patch(Value{Object{"claudeAuth": params.object("patch")}})
	case "appSettings.setCloudflareTunnel":
		s.patch(Value{Object{"cloudflareTunnel": params.object("patch")}})
	case "settings.writeLlmProvider":
		s.provider = with(params.object(""), nil)
		delete(s.provider, "type")
		return s.provider, true
	case "settings.readLlmProvider":
		return s.provider, true
	case "settings.testMcpServer":
		return with(s.customServer(params)["lastTest"].(Object), Object{"ok": false}), true
	case "settings.startMcpOAuth":
		return Object{"ok": true, "authorizationUrl": s.URL + "/authorize?state=" + rand.Text()}, true
	case "subagent.create":
		subagent := with(params.object("input"), Object{"id": rand.Text()})
		s.settings["subagents"] = append(s.settings["subagents"].([]Object), subagent)
		return Object{"ok": true, "subagent": subagent}, true
	case "skills.listInstalled":
		return Object{"lockFilePath": s.Home + "/.agents/.skill-lock.json", "skills": []any{}}, true
	case "packages.listInstalled", "packages.checkUpdates":
		return Object{"packages": []any{}}, s.options.Later
	case "share.mint":
		token := rand.Text()
		share := Object{"tokenId": token, "chatId": s.chat(params.Get("payload")).id, "url": s.URL + "/share/" + token, "revoked": false}
		s.shares = append(s.shares, share)
		return Object{"ok": true, "kind": "mint", "data": Object{"summary": share}}, true
	case "share.list":
		return Object{"ok": true, "kind": "list", "data": Object{"shares": s.shares}}, true
	case "share.revoke":
		return Object{"ok": true, "kind": "revoke", "data": params.object("payload")}, true
	default:
		return nil, false
	}
	return s.settings, true
}

func (s *StandIn) customServer(params Value) Object {
	for _, server := range s.settings["customMcpServers"].([]Object) {
		if server["id"] == params.Text("id") {
			return server
		}
	}
	panic(thrown("MCP server not found"))
}

// patch replaces lists whole, so a mask that is written back becomes the secret.
func (s *StandIn) patch(patch Value) {
	for key, value := range patch.object("") {
		if key != "customMcpServers" && key != "subagents" {
			s.settings[key] = value
		}
	}
	servers, change := s.settings["customMcpServers"].([]Object), patch.Get("customMcpServers")
	switch {
	case change.object("create") != nil:
		lastTest := Object{"status": "error", "message": "MCP error -32000: Connection closed"}
		s.settings["customMcpServers"] = append(servers, with(change.object("create"), Object{"id": rand.Text(), "lastTest": lastTest}))
	case change.object("update") != nil:
		maps.Copy(s.customServer(change.Get("update")), change.object("update.patch"))
	case change.object("setOAuthState") != nil:
		s.customServer(change.Get("setOAuthState"))["oauth"] = change.object("setOAuthState.oauth")
	case change.object("setTestResult") != nil:
		s.customServer(change.Get("setTestResult"))["lastTest"] = change.object("setTestResult.result")
	case change.object("delete") != nil:
		s.settings["customMcpServers"] = slices.DeleteFunc(servers, func(server Object) bool { return server["id"] == change.Text("delete.id") })
	}
}
