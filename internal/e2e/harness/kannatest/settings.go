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
		"defaultProvider": "last_used",
		"providerDefaults": Object{
			"claude": Object{"model": "claude-opus-4-7", "modelOptions": Object{"reasoningEffort": "high", "contextWindow": "200k"}, "planMode": false},
			"codex":  Object{"model": "gpt-5.5", "modelOptions": Object{"reasoningEffort": "high", "fastMode": false}, "planMode": false},
		},
		"customModels": []Object{{"id": "claude-opus-4-7", "provider": "claude", "aliases": []string{"opus"}}, {"id": "gpt-5.4", "provider": "codex"}},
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

func (s *StandIn) announceSettings() {
	for socket := range s.sockets {
		for id, topic := range socket.topics {
			if topic.Text("type") == "app-settings" {
				s.subscribe(socket, id, topic)
			}
		}
	}
}

// patch replaces lists and a server's maps whole, so a secret that is left out is lost.
func (s *StandIn) patch(patch Value) {
	for key, value := range patch.object("") {
		switch stored := (Value{s.settings}); key {
		case "customMcpServers", "subagents", "customModels":
		case "claudeAuth":
			s.settings[key] = with(stored.object(key), patch.object(key))
		case "providerDefaults":
			for provider := range patch.object(key) {
				maps.Copy(stored.object(key+"."+provider), patch.object(key+"."+provider))
			}
		default:
			s.settings[key] = value
		}
	}
	defer s.announceSettings()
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
