package mask

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

// sample is a file of the corpus, with its markers filled in.
type sample struct {
	name, text string
	secrets    []string
}

const (
	lowerCase    = "abcdefghijklmnopqrstuvwxyz"
	upperCase    = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	alphanumeric = lowerCase + upperCase + "0123456789"
	hexadecimal  = "0123456789abcdef"
)

func randomText(random *rand.Rand, alphabet string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(text)
}

func madeUp(random *rand.Rand, marker string) string {
	text := func(alphabet string, length int) string { return randomText(random, alphabet, length) }
	word := func() string {
		return pick(random, "hunter", "dragon", "monkey", "winter", "falcon", "marble", "copper", "tiger")
	}
	switch marker {
	case "key":
		return text(alphanumeric, 16)
	case "long":
		return text(alphanumeric, 40)
	case "hex":
		return text(hexadecimal, 32)
	case "uuid":
		return strings.Join([]string{text(hexadecimal, 8), text(hexadecimal, 4), text(hexadecimal, 4), text(hexadecimal, 4), text(hexadecimal, 12)}, "-")
	case "b64":
		return base64.StdEncoding.EncodeToString([]byte(text(alphanumeric, 32)))
	case "strong":
		return text(alphanumeric, 4) + text("!#%^*@", 1) + text(alphanumeric, 5) + text("!$&+?", 1) + text(alphanumeric, 4)
	case "weak":
		return word() + strconv.Itoa(random.IntN(3000))
	case "word":
		return word() + word() + pick(random, "fish", "stone", "light", "wood")
	case "aws":
		return "AKIA" + text(upperCase, 16)
	case "pem":
		line := func() string { return text(alphanumeric+"+/", 64) }
		return strings.Join([]string{line(), line(), line(), line()}, "\n")
	}
	panic("unknown marker " + marker)
}

var marker = regexp.MustCompile(`«\w+»`)

func corpus(t testing.TB, name string, seed uint64) (samples []sample) {
	t.Helper()
	archive, err := txtar.ParseFile(filepath.Join("testdata", name+".txtar"))
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(seed, 0))
	for _, file := range archive.Files {
		s := sample{name: file.Name}
		s.text = marker.ReplaceAllStringFunc(string(file.Data), func(name string) string {
			secret := madeUp(random, strings.Trim(name, "«»"))
			s.secrets = append(s.secrets, secret)
			return secret
		})
		samples = append(samples, s)
	}
	return samples
}

// shows reports whether text has the start or the end of a secret.
func shows(text, secret string) bool {
	part := min(len(secret), max(8, len(secret)/4))
	if strings.Trim(secret, lowerCase) == "" {
		part = len(secret) // two such passwords may start alike
	}
	return strings.Contains(text, secret[:part]) || strings.Contains(text, secret[len(secret)-part:])
}

// spellings are ways in which the same file reaches a client.
var spellings = map[string]func(string) string{
	"as it is":    func(text string) string { return text },
	"CRLF":        func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
	"no last end": func(text string) string { return strings.TrimSuffix(text, "\n") },
}

// carriers are the places of a result that may hold a file, each with the way to get it back.
var carriers = map[string]func(t *testing.T, m *Masker, text string) string{
	"text": func(t *testing.T, m *Masker, text string) string {
		var result struct{ Content []struct{ Text string } }
		maskedResult(t, m, textResult(text), &result)
		return result.Content[0].Text
	},
	"JSON in text": func(t *testing.T, m *Masker, text string) string {
		var file struct{ Body string }
		if err := json.Unmarshal([]byte(m.Text(`{"body":`+quote(text)+`}`)), &file); err != nil {
			t.Fatal(err)
		}
		return file.Body
	},
	"blob": func(t *testing.T, m *Masker, text string) string {
		var result struct {
			Content []struct{ Resource struct{ Blob []byte } }
		}
		blob := base64.StdEncoding.EncodeToString([]byte(text))
		maskedResult(t, m, `{"content":[{"type":"resource","resource":{"blob":"`+blob+`"}}]}`, &result)
		return string(result.Content[0].Resource.Blob)
	},
	"structuredContent": func(t *testing.T, m *Masker, text string) string {
		if !json.Valid([]byte(text)) {
			return m.Text(text)
		}
		var result struct {
			StructuredContent struct{ File json.RawMessage }
		}
		maskedResult(t, m, `{"structuredContent":{"file":`+text+`}}`, &result)
		return string(result.StructuredContent.File) + text[len(strings.TrimSpace(text)):]
	},
}

func maskedResult(t *testing.T, m *Masker, result string, into any) {
	t.Helper()
	masked, err := m.Result("tools/call", []byte(result))
	if err == nil {
		err = json.Unmarshal(masked, into)
	}
	if err != nil {
		t.Fatalf("%s: %v", masked, err)
	}
}

// eachForm masks every file in every spelling and carrier, and reports the first fault of each file.
func eachForm(t *testing.T, name string, fault func(s sample, masked string) string) {
	m, reported := compile(t, shippedMasks(t)), map[string]bool{}
	for seed := range uint64(4) {
		for _, original := range corpus(t, name, seed) {
			for _, spelling := range slices.Sorted(maps.Keys(spellings)) {
				s := original
				s.text = spellings[spelling](s.text)
				for carrier, through := range carriers {
					masked := through(t, m, s.text)
					if what := fault(s, masked); what != "" && !reported[s.name] {
						reported[s.name] = true
						t.Errorf("%s (%s, %s) %s:\n%s", s.name, spelling, carrier, what, masked)
					}
				}
			}
		}
	}
}

func TestSecretsInFilesAreMasked(t *testing.T) {
	eachForm(t, "secrets", func(s sample, masked string) string {
		for _, secret := range s.secrets {
			if shows(masked, secret) {
				return "shows " + secret
			}
		}
		if json.Valid([]byte(s.text)) && !json.Valid([]byte(masked)) {
			return "is JSON no more"
		}
		for line := range strings.Lines(s.text) {
			planted := slices.ContainsFunc(s.secrets, func(secret string) bool {
				return strings.Contains(line, secret) || strings.Contains(secret, strings.Trim(line, "\ufeff\r\n"))
			})
			if !planted && !strings.Contains(line, "-----") && !strings.Contains(masked, line) {
				return "lost " + line
			}
		}
		return ""
	})
}

func TestOrdinaryFilesStayAsTheyAre(t *testing.T) {
	eachForm(t, "ordinary", func(s sample, masked string) string {
		if masked != s.text {
			return "changed"
		}
		return ""
	})
}

// BenchmarkCorpus scores Postern, and gitleaks if it is on PATH, on the same files.
func BenchmarkCorpus(b *testing.B) {
	score := func(b *testing.B, redact func(sample) string) {
		var found, planted, altered float64
		for _, s := range corpus(b, "secrets", 1) {
			redacted := redact(s)
			for _, secret := range s.secrets {
				if planted++; !shows(redacted, secret) {
					found++
				}
			}
		}
		ordinary := corpus(b, "ordinary", 1)
		for _, s := range ordinary {
			if redact(s) != s.text {
				altered++
			}
		}
		b.ReportMetric(found, "found")
		b.ReportMetric(planted, "planted")
		b.ReportMetric(altered, "altered")
		b.ReportMetric(float64(len(ordinary)), "ordinary")
	}
	b.Run("postern", func(b *testing.B) {
		m := compile(b, shippedMasks(b))
		score(b, func(s sample) string { return m.Text(s.text) })
	})
	b.Run("gitleaks", func(b *testing.B) {
		findings := slices.Concat(gitleaks(b, corpus(b, "secrets", 1)), gitleaks(b, corpus(b, "ordinary", 1)))
		score(b, func(s sample) string {
			// It earns a secret by reporting any part of it.
			for _, f := range findings {
				if filepath.Base(f.File) == s.name && strings.Contains(s.text, f.Secret) {
					for _, secret := range s.secrets {
						if strings.Contains(secret, f.Secret) || shows(f.Match, secret) {
							s.text = strings.ReplaceAll(s.text, secret, Placeholder)
						}
					}
					s.text += Placeholder
				}
			}
			return s.text
		})
	})
}

type leak struct{ File, Match, Secret string }

func gitleaks(b *testing.B, samples []sample) (leaks []leak) {
	if _, err := exec.LookPath("gitleaks"); err != nil {
		b.Skip("gitleaks is not on PATH")
	}
	dir := b.TempDir()
	for _, s := range samples {
		if err := os.WriteFile(filepath.Join(dir, s.name), []byte(s.text), 0o600); err != nil {
			b.Fatal(err)
		}
	}
	report, err := exec.Command("gitleaks", "dir", dir, "--exit-code=0", "--report-format=json", "--report-path=-").Output()
	if err == nil {
		err = json.Unmarshal(report, &leaks)
	}
	if err != nil {
		b.Fatal(err)
	}
	return leaks
}
