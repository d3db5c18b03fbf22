package nats_test

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/upstream/nats/subject"
)

// ruleFor asks the shipped policy about a capture, and returns the rule that refuses it, if any.
func ruleFor(t *testing.T, set *policy.Set, request, allowed, denied string) string {
	arguments, _ := json.Marshal(object{"subject": request})
	lists, _ := json.Marshal(object{"structuredContent": object{"subjects": []string{allowed}, "denied": strings.Fields(denied)}})
	decision, err := set.Request(t.Context(), &policy.RequestInput{
		Method:   "tools/call",
		Action:   policy.Action{Name: "capture_messages", Arguments: arguments, Risk: policy.RiskRead},
		Tool:     policy.Tool{Name: "capture_messages", Status: "accepted"},
		Upstream: policy.Upstream{Name: "bus", Profile: "nats"},
		Caller:   policy.Caller{ID: "password", Scopes: []string{"mcp:read"}},
		Facts:    map[string]json.RawMessage{"nats_subjects": lists},
	})
	must(t, err)
	if len(decision.Denials) == 0 {
		return ""
	}
	return decision.Denials[0].Rule
}

// deliveries returns the messages that the server matches to a pattern.
func deliveries(pattern string, messages []string) map[string]bool {
	delivered := map[string]bool{}
	for _, message := range messages {
		if server.SubjectMatchesFilter(message, pattern) {
			delivered[message] = true
		}
	}
	return delivered
}

func TestTheRulesMatchAsTheServerDoes(t *testing.T) {
	t.Parallel()
	engine, err := policy.Load(policy.Options{})
	must(t, err)
	set, random := engine.Current(), rand.New(rand.NewPCG(1, 2))
	draw := func(tokens ...string) string {
		drawn := make([]string, 1+random.IntN(3))
		for i := range drawn {
			drawn[i] = tokens[random.IntN(len(tokens))]
		}
		return strings.Join(drawn, ".")
	}
	valid := func() string {
		for {
			if s := draw("a", "a", "A", "a*", "*", "*", ">", ">"); server.IsValidSubject(s) {
				return s
			}
		}
	}
	// One token and one level more than any pattern has, so these tell all patterns apart.
	messages := []string{"a", "A", "a*", "z"}
	for i := 0; strings.Count(messages[i], ".") < 3; i++ {
		for _, token := range messages[:4] {
			messages = append(messages, messages[i]+"."+token)
		}
	}

	var insides, overlaps int
	for range 1000 {
		request, pattern := valid(), valid()
		inside, overlap, covered := true, false, deliveries(pattern, messages)
		for message := range deliveries(request, messages) {
			inside, overlap = inside && covered[message], overlap || covered[message]
		}
		if got := ruleFor(t, set, request, pattern, "") == ""; got != inside || got != server.SubjectMatchesFilter(request, pattern) {
			t.Errorf("%s inside %s: Rego says %t", request, pattern, got)
		}
		if got := ruleFor(t, set, request, ">", pattern) == "nats-denied"; got != overlap || got != server.SubjectsCollide(request, pattern) {
			t.Errorf("%s overlaps %s: Rego says %t, deliveries %t", request, pattern, got, overlap)
		}
		if inside {
			insides++
		} else if overlap {
			overlaps++
		}

		odd := draw("a", "*", ">", "", "a b", "a\tb", ">a", "é")
		if got := ruleFor(t, set, odd, ">", "") == ""; got != server.IsValidSubject(odd) || got != (subject.Check(odd) == nil) {
			t.Errorf("%q is valid: Rego says %t", odd, got)
		}
	}
	if insides < 100 || overlaps < 100 {
		t.Errorf("only %d pairs lay inside and %d merely overlapped", insides, overlaps)
	}
}
