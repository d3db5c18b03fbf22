package config

import (
	"strings"
	"testing"
)

func TestAGitHubOrganizationCannotPassForAnotherProvidersGroup(t *testing.T) {
	const github, other = `{url: "https://github.com", login: {client_id: a, client_secret: s}}`, `{url: "https://id.example", login: {client_id: a}}`
	for _, c := range []struct {
		issuers, entry string
		refused        bool
	}{
		{github + ", " + other, `{groups: [staff]}`, true},
		{github + ", " + other, `{groups: [staff], issuer: "https://id.example"}`, false},
		{github + ", " + other, `{emails: ["*@example.com"]}`, false},
		{github, `{groups: [staff]}`, false},
		{other, `{groups: [staff]}`, false},
	} {
		_, err := load("auth: {issuers: ["+c.issuers+"]}\npolicy: {settings: {login: {people: ["+c.entry+"]}}}", "auth", "policy")
		if (err != nil) != c.refused || err != nil && !strings.Contains(err.Error(), "add issuer") {
			t.Errorf("%s with %s: %v", c.entry, c.issuers, err)
		}
	}
}
