package safetext

import "testing"

func TestChatLeavesOrdinaryMessagesAlone(t *testing.T) {
	for _, text := range []string{
		"", "I \u2764\ufe0f you", "\U0001f468\u200d\U0001f469\u200d\U0001f467", "\U0001f469\U0001f3fd\u200d\u2695\ufe0f", "\U0001f3f3\ufe0f\u200d\U0001f308",
		"1\ufe0f\u20e3", "\U0001f1fb\U0001f1f3", "\U0001fae9", "\u263a\ufe0e", "\U0001f3f4\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f",
		"10\u00a0km\u202f!", "a\r\nb\n\tc", "はい\u3000そう", "می\u200cخواهم", "क्\u200dष", "Xin chào",
	} {
		if got := Chat(text); got != text {
			t.Errorf("%+q became %+q", text, got)
		}
	}
}

func TestChatSpellsOutWhatCouldDeceive(t *testing.T) {
	for text, want := range map[string]string{
		"pay\u200dpal":                             `pay\u200dpal`,
		"a\ufe0f \u202egpj.exe":                    `a\ufe0f \u202egpj.exe`,
		"\u2764\ufe0f\ufe0f\ufe01":                 "\u2764\ufe0f" + `\ufe0f\ufe01`,
		"\U0001f600\u200d\u200dx":                  "\U0001f600" + `\u200d\u200dx`,
		"\U0001f3f4\U000e0068\U000e0069\U000e007f": "\U0001f3f4" + `\udb40\udc68\udb40\udc69\udb40\udc7f`,
		"ی\u200c\u200cخ":                           `ی\u200c\u200cخ`,
		"a\u200b\u200a\r\x1b\u2800":                `a\u200b\u200a\u000d\u001b\u2800`,
	} {
		if got := Chat(text); got != want {
			t.Errorf("%+q became %+q, want %+q", text, got, want)
		}
	}
}
