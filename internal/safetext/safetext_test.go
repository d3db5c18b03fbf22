package safetext

import "testing"

func TestText(t *testing.T) {
	for in, want := range map[string]string{
		`Xin chào, 世界 😀 "a\b"`:        `Xin chào, 世界 😀 "a\b"`,
		"a\x1b[2J\r\nb\x7f\u009b":     `a\u001b[2J\u000d\u000ab\u007f\u009b`,
		"\u202eexe\u200b\u2028\u00a0": `\u202eexe\u200b\u2028\u00a0`,
		"\U000e0041\ufe0f\u3164":      `\udb40\udc41\ufe0f\u3164`,
		"bad\x9b":                     `bad\ufffd`,
	} {
		if got := Text(in); got != want {
			t.Errorf("Text(%q) = %s, want %s", in, got, want)
		}
	}
}
