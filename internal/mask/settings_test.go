package mask

import (
	"maps"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/policy"
)

const allPersonal = `{"personal": ["card", "iban", "email", "phone"]}`

func TestPersonalData(t *testing.T) {
	m := compile(t, configuredMasks(t, allPersonal))
	for _, value := range []string{
		"4111111111111111", "4111 1111 1111 1111", "5555-5555-5555-4444", "378282246310005", "3782 822463 10005", "6011111111111117",
		"DE89370400440532013000", "DE89 3704 0044 0532 0130 00", "GB82 WEST 1234 5698 7654 32", "NO9386011117947", "BE68 5390 0754 7034",
		"gb82west12345698765432", "ann@example.com", "o'neil+news@mail.example.co.uk", "jörg@bücher.example",
		"+14155550132", "+1 (415) 555-0132", "+44 20 7946 0958", "+84 912 345 678", "+49-30-901820", "(415) 555-0132", "415-555-0132",
		"415.555.0132", "020 7946 0958", "0912 345 678", "01 99 00 12 34",
	} {
		for _, around := range []string{"█", "Use █.", "<█>, or", "a\n█ THEN 12/27"} {
			in := strings.Replace(around, "█", value, 1)
			check(t, in, []byte(m.Text(in)), nil, around)
		}
	}
	for _, text := range []string{
		"4111111111111112", "0.4111111111111111", "94111111111111111", "1772359200000", "a4111111111111111", "DE89370400440532013001",
		"git@github.com:org/repo.git", "logo@2x.png", "express@4.21.2", "@scope/name", "2026-03-01 10:00:00 +0100", "2026-03-01T10:00:00+01:00",
		"10.200.100.1000", "1 234 567 890", "550e8400-e29b-41d4-a716-446655440000", "+1234 -56", "order 4155550132", "1.2.3+20260301120000",
	} {
		check(t, text, []byte(m.Text(text)), nil, "")
	}
	const rows = `{"card":4111111111111111,"cards":[4111111111111111,7],"phone":4155550132,"mobile":"0912345678","id":4155550132}`
	const masked = `{"card":"█","cards":["█",7],"phone":"█","mobile":"█","id":4155550132}`
	for in, want := range map[string]string{
		`{"structuredContent":` + rows + `}`:     `{"structuredContent":` + masked + `}`,
		textResult(rows):                         textResult(masked),
		textResult("[4111111111111111]"):         textResult(`["█"]`),
		textResult("name,Phone\nann,0912345678"): textResult("name,Phone\nann,█"),
	} {
		got, err := m.Result("tools/call", []byte(in))
		check(t, in, got, err, want)
	}
	check(t, rows, []byte(compile(t, shippedMasks(t)).Text(rows+" ann@example.com")), nil, rows+" ann@example.com")
}

func TestApproversSeePersonalDataAndNoCredentials(t *testing.T) {
	const in = `{"to":"ann@example.com","cc":["Bo <bo@example.com>"],"pin":"1234","password":"ann@example.com","text":"call +14155550132 about db://a:hunter2@db.example"}`
	const want = `{"to":"ann@example.com","cc":["Bo <bo@example.com>"],"pin":"█","password":"█","text":"call +14155550132 about db://a:█@db.example"}`
	for _, setting := range []string{
		`{"personal": ["email", "phone"], "keys": ["pin"]}`,
		`{"patterns": ["\\w+@example\\.com"], "paths": ["cc", "pin"]}`,
	} {
		masks, compiler := configuredMasks(t, setting), NewCompiler(nil)
		forClient, _ := compiler.Compile(masks, nil)
		if got, _ := forClient.Value([]byte(in)); strings.Contains(string(got), "@example.com") {
			t.Errorf("a client sees %s", got)
		}
		forApprover, _ := compiler.ForApprover(masks)
		got, err := forApprover.Value([]byte(in))
		check(t, in, got, err, want)
	}
}

func TestWaysToWriteAPath(t *testing.T) {
	m := compile(t, configuredMasks(t, `{"defaults": false, "paths": ["$.a[*].x", "b[].x", "$..c", "d[1]", "$['e.f'][\"g h\"]", "$ref.*"]}`))
	const template = `{"a":[{"x":V,"y":1}],"b":[{"x":V}],"z":{"c":V},"d":[1,V],"e.f":{"g h":V},"$ref":[V],"x":1}`
	in := strings.ReplaceAll(template, "V", "5")
	got, err := m.Value([]byte(in))
	check(t, in, got, err, strings.ReplaceAll(template, "V", `"█"`))

	for _, path := range []string{"$", "a[?(@.x)].y", "a[0:2]", "a..b", "a.**.b", "/a/b", "a.pho*", "a[*"} {
		if _, err := policy.Load(policy.Options{Settings: []byte(`{"masks":{"paths":[` + quote(path) + `]}}`)}); err == nil {
			t.Errorf("%s was accepted", path)
		}
	}
}

func TestOwnNames(t *testing.T) {
	m := compile(t, configuredMasks(t, `{"names": ["doorCode"], "not_names": ["share_token"]}`))
	const in = "DOOR_CODE=4711\n<doorCode>open</doorCode>\nshareToken: abc123def\nreset: {\"door-code\": 4711, \"token\": \"abc123def\"}"
	check(t, in, []byte(m.Text(in)), nil, "DOOR_CODE=█\n<doorCode>█</doorCode>\nshareToken: abc123def\nreset: {\"door-code\": \"█\", \"token\": \"█\"}")
}

// A task keeps its call's masks, and gains those of a later policy.
func TestMasksOfTwoPoliciesAddUp(t *testing.T) {
	m := compile(t, append(configuredMasks(t, `{"names": ["pin"], "not_names": ["token"]}`), shippedMasks(t)...))
	check(t, "", []byte(m.Text("pin=4711 token=abc123def")), nil, "pin=█ token=█")
}

func TestCounts(t *testing.T) {
	var counts Counts
	m := compile(t, append([]policy.Mask{path("ssn")}, shippedMasks(t)...)).Counting(&counts)
	m.Text("password=hunter2\nGITHUB_TOKEN=ghp_" + strings.Repeat("a1", 18) + "\n" + `{"ssn": 1, "pwd": "hunter2"}`)
	m.Text("YSBwYXNzd29yZD1odW50ZXIyIHBhc3N3b3JkPWh1bnRlcjM=") // two more passwords
	if want := (Counts{"password": 4, "github": 1, "path": 1}); !maps.Equal(counts, want) {
		t.Errorf("counted %v, want %v", counts, want)
	}
}

func TestLearnedSecretsReachMaskersInUse(t *testing.T) {
	var learned Learned
	m, _ := NewCompiler([]string{"configured"}, &learned).Compile(nil, nil)
	long := strings.Repeat("aB3-x_9.", 1000)
	in := "configured first-one " + long
	check(t, in, []byte(m.Text(in)), nil, "█ first-one "+long)
	learned.Set([]string{"first-one", long})
	check(t, in, []byte(m.Text(in)), nil, "█ █ █")
	learned.Set([]string{long})
	check(t, in, []byte(m.Text(in)), nil, "█ first-one █")
}

func TestMatchesAcrossJSONKeepItValid(t *testing.T) {
	m := compile(t, []policy.Mask{{Pattern: `"pin": ?(?P<secret>\d+)`}, {Pattern: `from.*to`}, {Pattern: `"code":"(?P<secret>[^ ]+) `}})
	const in = `{"pin": 1234, "a": "x from y", "b": [1], "c": "to z", "code":"a\"b c\n"}`
	check(t, in, []byte(m.Text(in)), nil, `{"pin": "█", "a": "x █", "█": ["█"], "█": "█ z", "code":"█ c\n"}`)
}
