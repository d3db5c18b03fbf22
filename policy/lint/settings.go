package lint

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// KnownNamesKey is the setting that lists names which are meant, though nothing has them yet.
const KnownNamesKey = "known_names"

// entryLists are the settings whose entries select calls.
var entryLists = []string{"access", "tools", "risk", "caps", "sizes", "holds", "labels", "flows.trusted", "secret_arguments", "masks.unmasked"}

// setting is a value with its place.
type setting struct {
	value any
	at    Place
}

func (s setting) child(key string, value any) setting {
	if s.at.File == "" {
		s.at.Setting = append(slices.Clip(s.at.Setting), key)
	}
	return setting{value, s.at}
}

func (s setting) get(dotted string) setting {
	for key := range strings.SplitSeq(dotted, ".") {
		object, _ := s.value.(map[string]any)
		s = s.child(key, object[key])
	}
	return s
}

func (s setting) keys() []string {
	object, _ := s.value.(map[string]any)
	return slices.Sorted(maps.Keys(object))
}

func (s setting) items() (items []setting) {
	list, _ := s.value.([]any)
	for i, item := range list {
		items = append(items, s.child(strconv.Itoa(i), item))
	}
	return items
}

// eachText visits a text, or those in a list.
func (s setting) eachText(visit func(text string, at Place, all []string)) {
	var all []string
	var places []Place
	for _, item := range append(s.items(), s) {
		if text, isText := item.value.(string); isText {
			all, places = append(all, text), append(places, item.at)
		}
	}
	for i, text := range all {
		visit(text, places[i], all)
	}
}

func (r *reader) readSettings() {
	settings := setting{value: r.Data["settings"]}
	settings.get(KnownNamesKey).eachText(func(_ string, _ Place, all []string) { r.names.expected = all })
	for _, key := range entryLists {
		for _, entry := range settings.get(key).items() {
			s := r.readEntry(entry)
			// An entry for every tool waits for a risky one to come.
			if (key == "holds" || key == "labels") && s.tools != nil {
				r.readNames(entry.get("risk"), riskKind, s)
			}
		}
	}
	r.readCallers(settings.get("read_only"))
	login := settings.get("login")
	for _, key := range login.keys() {
		for _, entry := range login.get(key).items() {
			r.readNames(entry.get("issuer"), issuerKind, nil)
			r.readNames(entry.get("groups"), groupKind, nil)
			r.readNames(entry.get("emails"), emailKind, nil)
		}
	}
}

func (r *reader) readEntry(entry setting) *scope {
	s := &scope{}
	s.upstreams = r.readNames(entry.get("upstreams"), upstreamKind, nil)
	s.tools = r.readNames(entry.get("tools"), toolKind, &scope{upstreams: s.upstreams})
	for _, key := range []string{"allow", "deny"} {
		r.readNames(entry.get(key), toolKind, s)
	}
	for _, key := range []string{"callers", "except_callers", "approvers"} {
		r.readCallers(entry.get(key))
	}
	arguments := entry.get("arguments")
	for _, path := range arguments.keys() {
		r.mentionPath(path, arguments.child(path, nil).at, s)
	}
	for _, paths := range []setting{arguments, entry.get("weight.count"), entry.get("weight.sum")} {
		paths.eachText(func(path string, at Place, _ []string) { r.mentionPath(path, at, s) })
	}
	return s
}

// mentionPath is for a path of keys as rego/lib/path.rego follows it.
func (r *reader) mentionPath(dotted string, at Place, s *scope) {
	r.names.mentions = append(r.names.mentions, mention{
		kind: argumentKind, name: selector(dotted), at: at, scope: s, use: argumentUse{path: strings.Split(dotted, ".")},
	})
}

func (r *reader) readNames(list setting, k kind, s *scope) (names []name) {
	list.eachText(func(text string, at Place, all []string) {
		names = append(names, selector(text))
		r.mentionSelector(mention{kind: k, name: names[len(names)-1], at: at, scope: s, beside: all})
	})
	return names
}

func (r *reader) readCallers(list setting) {
	list.eachText(func(text string, at Place, all []string) {
		m := mention{kind: callerKind, at: at, beside: all}
		switch prefix, rest, _ := strings.Cut(text, ":"); prefix {
		case "admin", "cli": // approvers, who make no calls
			return
		case "group":
			m.kind, m.prefix, text = groupKind, "group:", rest
		case "email":
			m.kind, m.prefix, text = emailKind, "email:", rest
		}
		m.name = selector(text)
		r.mentionSelector(m)
	})
}

func (r *reader) mentionSelector(m mention) {
	if fault := selectorFault(m); fault != "" {
		r.impossible.add(m.at, true, "%q %s", m.prefix+m.text, fault)
	} else if strings.Trim(m.text, "*") != "" {
		r.names.mentions = append(r.names.mentions, m)
	}
}

var (
	// A dot before a star is left alone after a letter, since some tools are named like chat.send.
	regexSyntax  = regexp.MustCompile(`^[!^]|\$$|(^|[_:-])\.[*+]|\.\+|[\\?|]|\[.*\]|\{.*\}`)
	dotStar      = regexp.MustCompile(`(^|[_:-])\.\*`)
	joinedCaller = regexp.MustCompile(`[,;\s](password$|(token|client|oidc|group|email|source):)`)
)

// selectorFault says why a pattern of the settings fits nothing, whatever there is.
func selectorFault(m mention) string {
	text, isPlain := m.text, m.kind == toolKind || m.kind == upstreamKind || strings.HasPrefix(m.text, "token:")
	switch {
	case joinedCaller.MatchString(text), (isPlain || m.kind == emailKind) && strings.ContainsAny(text, ",;"):
		return "is one name; make each name an item of the list, as in [a, b]"
	case strings.TrimSpace(text) != text:
		return "has a space too many" + didYouMean(m.prefix+strings.TrimSpace(text))
	case dotStar.MatchString(text):
		return "is no regular expression here: only * is special" + didYouMean(m.prefix+strings.ReplaceAll(text, ".*", "*"))
	case isPlain && regexSyntax.MatchString(text):
		return "is no regular expression here: only * is special, and each name is an item of the list"
	case m.kind == callerKind:
		return callerFault(m.name)
	case m.kind == groupKind:
		return groupFault(m)
	case m.kind == emailKind:
		return emailFault(m)
	}
	return ""
}
