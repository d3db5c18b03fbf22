package audit

import (
	"strings"
	"testing"
	"time"
	"unicode"
)

var readableCases = map[string]string{
	`"event":"call","prev":"0","call_id":"c1","upstream":"board","method":"tools/call","tool":"list","action":"list","caller":"password",` +
		`"duration_ms":1.5,"outcome":"ok","rules":[],"arguments":{"n":9007199254740993},"arguments_cut":false`: `call  ok     password board/list 1.5ms call_id=c1 arguments={"n":9007199254740993}`,
	`"event":"call","tool":"run","action":"delete","caller":"token:a","outcome":"denied","rules":["no"],"reason":"Not now."`: `call  denied token:a run action=delete rules=["no"] reason="Not now."`,
	`"event":"start","tool":"x ok\n\u001b[2J","caller":"a\u202eb\r","arguments":{"a":"` + "\u200b\u009b" + `"}`:              `start -      a\u202eb\u000d "x ok\n\x1b[2J" arguments={"a":"\u200b\u009b"}`,
	`"event":"refused","prev":"0","address":"192.0.2.1","count":3,"reasons":{"host":3},"empty":""`:                           `refused address=192.0.2.1 count=3 reasons={"host":3}`,
}

func TestReadable(t *testing.T) {
	when := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC).Local().Format(time.DateTime)
	for fields, want := range readableCases {
		if got := Readable([]byte(`{"v":1,"seq":1,"time":"2026-01-02T03:04:05.000006Z",` + fields + `}`)); got != when+" "+want {
			t.Errorf("\n got %s\nwant %s %s", got, when, want)
		}
	}
	if got := Readable([]byte("{\x1b")); got != `not an audit record: {\u001b` {
		t.Errorf("got %s", got)
	}
}

func FuzzLine(f *testing.F) {
	for fields := range readableCases {
		f.Add([]byte("{" + fields + "}"))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		_, _ = parseHeader(line)
		if got := Readable(line); strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("not inert: %q", got)
		}
	})
}
