package doctor

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/safetext"
)

// Report is the outcome of every step, in order. Its texts hold no credential,
// and are safe to print.
type Report struct {
	URL   string `json:"url"`
	OK    bool   `json:"ok"` // no step failed
	Steps []Step `json:"steps"`
}

// Passed reports whether the step of that name passed.
func (r *Report) Passed(name string) bool {
	return slices.ContainsFunc(r.Steps, func(s Step) bool { return s.Name == name && s.Status == Pass })
}

// Step is one check.
type Step struct {
	Name     string    `json:"name"`
	Title    string    `json:"-"`
	Status   Status    `json:"status"`
	Detail   string    `json:"detail"`
	Findings []Finding `json:"findings"`
}

// Status is how a step ended.
type Status string

// A step with only warnings passes.
const (
	Pass       Status = "pass"
	Fail       Status = "fail"
	NotReached Status = "not_reached"
)

// Finding is something wrong, and what to do about it.
type Finding struct {
	Code    string `json:"code"`
	Warning bool   `json:"warning"`
	Message string `json:"message"`
	Mend    string `json:"mend"`
}

const maxMessage = 500 // characters

func (e *exam) note(format string, args ...any) {
	e.step.Detail = e.printable(fmt.Sprintf(format, args...))
}

func (e *exam) warn(p *problem, format string, args ...any) {
	e.find(p, true, fmt.Sprintf(format, args...))
}

func (e *exam) fail(p *problem, format string, args ...any) {
	e.find(p, false, fmt.Sprintf(format, args...))
}

func (e *exam) find(p *problem, warning bool, message string) {
	e.step.Findings = append(e.step.Findings, Finding{p.code, warning, e.printable(message), p.mend})
	if !warning {
		e.step.Status = Fail
	}
}

// printable tames what a server said, which may echo what it was sent.
func (e *exam) printable(text string) string {
	secrets := []string{e.ClientSecret, e.token}
	if e.ClientSecret != "" {
		secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(e.ClientID)+":"+url.QueryEscape(e.ClientSecret))))
	}
	masker, err := mask.NewCompiler(secrets).Compile(nil, nil)
	if err != nil {
		return mask.Placeholder
	}
	short := []rune(strings.Join(strings.Fields(masker.Text(text)), " "))
	if len(short) > maxMessage {
		short = append(short[:maxMessage], '…')
	}
	return safetext.Text(string(short))
}

// trouble is a problem on its way up to the step that reports it.
type trouble struct {
	*problem
	message string
}

func (p *problem) with(format string, args ...any) *trouble {
	return &trouble{p, fmt.Sprintf(format, args...)}
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
