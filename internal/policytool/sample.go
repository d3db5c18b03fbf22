package policytool

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/postern-mcp/postern/policy"
)

// Sample describes a request as the client sends it. As a file it is the input of
// postern.request, in which anything may be left out.
type Sample struct {
	policy.RequestInput `json:",inline"`
	Time                struct{ Unix int64 }
}

// ParseSample reads such a file.
func ParseSample(text []byte) (*Sample, error) {
	var call Sample
	err := jsonv2.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &call, jsonv2.MatchCaseInsensitiveNames(true), jsonv2.RejectUnknownMembers(true))
	if err != nil {
		return nil, fmt.Errorf(`%w; write a part of the input of postern.request, such as {"tool": {"name": "search"}, "action": {"arguments": {}}}`, err)
	}
	return &call, nil
}

// complete fills in what the server would know.
func (c *Sample) complete() (*policy.RequestInput, time.Time, error) {
	in, at := c.RequestInput, time.Now()
	if c.Time.Unix != 0 {
		at = time.Unix(c.Time.Unix, 0)
	}
	if in.Method = cmp.Or(in.Method, callTool); in.Method != callTool {
		in.Action.Name = in.Method
	} else {
		in.Tool.Name, in.Tool.Status = cmp.Or(in.Tool.Name, in.Action.Name), cmp.Or(in.Tool.Status, "accepted")
		if in.Action.Name = in.Tool.Name; in.Tool.Name == "" {
			return nil, at, fmt.Errorf("name the tool with --tool, or another method than %s with --method", callTool)
		}
		if in.Tool.Annotations == nil {
			in.Tool.Annotations = annotationsFor(in.Action.Risk)
		}
	}
	if in.Action.Arguments == nil {
		in.Action.Arguments = json.RawMessage(`{}`)
	}
	if arguments := bytes.TrimSpace(in.Action.Arguments); !json.Valid(arguments) || arguments[0] != '{' {
		return nil, at, fmt.Errorf("the arguments must be a JSON object, such as %s", `{"id": 7}`)
	}
	in.Action.Risk = ""
	in.Upstream.Profile, in.Address = cmp.Or(in.Upstream.Profile, "mcp"), cmp.Or(in.Address, "127.0.0.1")
	in.Caller.ID = cmp.Or(in.Caller.ID, "password")
	named := Unseen(in.Caller.ID)
	in.Caller.Via, in.Caller.Email = cmp.Or(in.Caller.Via, named.Via), cmp.Or(in.Caller.Email, named.Email)
	in.Caller.Groups = append(named.Groups, in.Caller.Groups...)
	if in.Caller.Scopes == nil {
		in.Caller.Scopes = []string{"mcp:read", "mcp:write"}
	}
	return &in, at, nil
}

// SetRisk gives the tool the annotations of a risk. Settings and profiles still come first.
func (c *Sample) SetRisk(risk string) { c.Action.Risk, c.Tool.Annotations = risk, nil }
