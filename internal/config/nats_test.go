package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMistakesInKangenticAndNATS(t *testing.T) {
	const bus = `type: nats, url: "nats://127.0.0.1", subjects: [a]`
	for keys, want := range map[string]string{
		`type: kangentic`: "project_dir: this is missing",
		`type: kangentic, project_dir: app/.kangentic`: "the one that holds .kangentic",

		`type: nats, subjects: [a]`:                              "url: this is missing; give the NATS server's address",
		`type: nats, subjects: [a], url: "127.0.0.1:4222"`:       "starts with nats://",
		`type: nats, subjects: [a], url: "nats://a,nats://b"`:    "expected one URL",
		`type: nats, subjects: [a], url: "nats://a:hunter2@b"`:   "move them to user and password",
		`type: nats, subjects: [a], url: "ws://b", ca_file: a`:   "start this with wss://",
		`type: nats, url: "nats://b"`:                            "subjects: this is missing",
		bus + `, deny_subjects: ["a.>.b"]`:                       "deny_subjects.0: the subject has > before its end",
		bus + `, deny_subjects: [a, "a."]`:                       "deny_subjects.1: the subject has an empty token",
		bus + `, deny_subjects: ["a b"]`:                         "has a space",
		bus + `, user: a`:                                        "the user has no password",
		bus + `, password: hunter2`:                              "the password has no user",
		bus + `, token: hunter2, creds_file: a`:                  "more than one way to sign in",
		bus + `, logins: [{token: hunter2}]`:                     "logins.0.callers: this is missing",
		bus + `, logins: [{callers: ["group:a"], token: other}]`: "expected password, token:NAME",
	} {
		path := filepath.Join(t.TempDir(), "postern.yaml")
		if err := os.WriteFile(path, []byte("upstreams: {app: {"+keys+"}}"), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}
