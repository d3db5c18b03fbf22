package lint

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// choices are all the values of some fields, under the field's path or else "STAGE PATH".
var choices = map[string][]string{
	"action.risk":        {"read", "write", "destructive"},
	"tool.status":        {"accepted", "new", "changed", "withheld"},
	"tool.http.method":   {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY"},
	"caller.via":         {"password", "token", "oauth", "client_credentials", "oidc", "source"},
	"time.weekday":       {"Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"},
	"reply.thread.level": {"off", "suggest", "approve", "auto"},
	"list kind":          {"tool", "prompt", "resource"},
	"response kind":      {"result", "error", "question", "notification"},
	"login kind":         {"password", "secret", "register", "token", "person", "issuer_token", "admin_password", "admin"},
}

// ranges are the least and the most of the fields that are numbers.
var ranges = map[string][2]float64{"time.minute_of_day": {0, 1440}, "reply.confidence": {0, 1}, "time.unix": {0, 1e11}}

// Methods are those that postern.request is asked about. An extension may add others.
var Methods = []string{
	"completion/complete", "initialize", "logging/setLevel", "ping", "server/discover", "session/end", "session/listen", "subscriptions/listen",
	"notifications/cancelled", "notifications/initialized", "notifications/message", "notifications/progress", "notifications/roots/list_changed",
	"prompts/get", "prompts/list", "resources/list", "resources/read", "resources/subscribe", "resources/templates/list", "resources/unsubscribe",
	"tasks/cancel", "tasks/get", "tasks/list", "tasks/result", "tasks/update", "tools/call", "tools/list",
}

var (
	appMethods  = []string{"sampling/createMessage", "elicitation/create", "roots/list"}
	httpMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
	scopes      = []string{"mcp:read", "mcp:write"}
)

// fieldFault says why a field of the input never fits a name.
func fieldFault(stage, field string, n name) string {
	all := slices.Concat(choices[field], choices[stage+" "+field])
	switch {
	case n.text == "":
		return "" // any field is empty where it is unknown
	case all != nil && !slices.ContainsFunc(all, n.fits):
		return "is never its value" + cmp.Or(didYouMean(nearest(n, all)), "; choose from "+strings.Join(all, ", "))
	case n.pattern != nil && !n.isGlob:
		return ""
	}
	switch field {
	case "method":
		return methodFault(stage, n)
	case "caller.id":
		return callerFault(n)
	case "caller.groups.*":
		return groupFault(mention{name: n})
	case "caller.email":
		if lower := strings.ToLower(n.text); lower != n.text {
			return "is never its value, which is in lower case" + didYouMean(lower)
		}
		return emailFault(mention{name: n})
	case "caller.scopes.*": // an outside provider's token may have any others
		if meant := cmp.Or(nearest(n, scopes), nearest(name{text: "mcp:" + n.text}, scopes)); meant != "" && !slices.ContainsFunc(scopes, n.fits) && n.text != strings.TrimPrefix(meant, "mcp:") {
			return "is no scope" + didYouMean(meant)
		}
	case "address":
		if _, err := netip.ParseAddr(n.text); err != nil && n.pattern == nil && stage != "login" && stage != "" && strings.ContainsAny(n.text, "/*") {
			return "is not one address; use net.cidr_contains"
		}
	}
	return ""
}

func methodFault(stage string, n name) string {
	known := Methods
	if stage == "http" {
		known = httpMethods
	}
	switch meant := nearest(n, known); {
	case stage == "" || slices.ContainsFunc(known, n.fits):
	case stage == "http" && meant == "" && strings.Contains(n.text, "/"):
		return "is never its value in postern.http, where it is the HTTP method; move the rule to postern.request"
	case slices.ContainsFunc(appMethods, n.fits):
		return "is sent by apps, not by clients; compare it with input.result.method in postern.response"
	case meant != "":
		return "is no method" + didYouMean(meant)
	case stage != "http" && n.pattern == nil && (!strings.Contains(n.text, "/") || strings.HasPrefix(n.text, "tools/")):
		return `is no method; a tool is called by "tools/call", and its name is input.action.name`
	}
	return ""
}

var (
	callerKinds = []string{"password", "postern", "token:", "client:", "oidc:", "source:"}
	callerID    = regexp.MustCompile(`^(password|postern|token:[\w.@*-]+|(client|source):\S+|oidc:(\S+#.+|\S*\*.*))$`)
)

func callerFault(n name) string {
	start, _, _ := strings.Cut(n.text, "*")
	kind, rest, hasKind := strings.Cut(n.text, ":")
	switch {
	case n.pattern == nil && strings.Contains(n.text, "*"):
		return "is compared letter for letter; for a pattern use match.caller, from data.postern.lib.match"
	case callerID.MatchString(n.text), n.pattern != nil && slices.ContainsFunc(callerKinds, func(kind string) bool { return strings.HasPrefix(kind, start) }):
		return ""
	case kind == "group" || kind == "email":
		return fmt.Sprintf("is no caller's id; write match.caller([%q]), with data.postern.lib.match", n.text)
	case callerID.MatchString(kind + ":" + strings.TrimSpace(rest)):
		return "has a space too many" + didYouMean(kind+":"+strings.TrimSpace(rest))
	case strings.Contains(n.text, "@") && (kind == "oidc" || !hasKind):
		address := strings.TrimPrefix(n.text, "oidc:")
		if n.selector {
			return "is no caller's id, which for a person is oidc:ISSUER#SUB" + didYouMean("email:"+address)
		}
		return fmt.Sprintf("is no caller's id, which for a person is oidc:ISSUER#SUB; compare input.caller.email with %q", address)
	case !hasKind && callerID.MatchString("token:"+n.text):
		return "is no caller's id, which starts with its kind" + didYouMean(cmp.Or(nearest(n, callerKinds[:1]), "token:"+n.text))
	}
	return "is no caller's id; write password, token:NAME, client:ID, oidc:ISSUER#SUB or source:NAME"
}

func groupFault(m mention) string {
	if group, isSelector := strings.CutPrefix(m.text, "group:"); isSelector && m.prefix == "" {
		return "selects callers, but this is a group's own name" + didYouMean(strings.TrimSpace(group))
	}
	return ""
}

func emailFault(n mention) string {
	switch address, isSelector := strings.CutPrefix(n.text, "email:"); {
	case isSelector:
		return "selects callers, but this is the address itself" + didYouMean(address)
	case n.pattern == nil && strings.Contains(n.text, "*"):
		return "is compared letter for letter; for a pattern use match.caller, from data.postern.lib.match"
	case strings.HasPrefix(n.text, "@"):
		return "is no whole address" + didYouMean(n.prefix+"*"+n.text)
	case n.pattern == nil && !strings.Contains(n.text, "@"):
		return "is no address; write it whole, or as a pattern such as *@example.com"
	}
	return ""
}

// orderFault says why a field of the input cannot be ordered against a value, or always is in the same way.
func orderFault(field string, other *ast.Term) string {
	limits, isNumber := ranges[field]
	number, otherIsNumber := other.Value.(ast.Number)
	switch {
	case isNumber && !otherIsNumber:
		return "is no number, so the two cannot be ordered"
	case isNumber:
		if value, _ := json.Number(number).Float64(); value < limits[0] || value > limits[1] {
			return fmt.Sprintf("is out of its range, which is %.0f to %.0f", limits[0], limits[1])
		}
	case choices[field] != nil:
		return "would be ordered by the alphabet; list the values with in"
	}
	return ""
}
