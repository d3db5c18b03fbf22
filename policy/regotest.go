package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/cover"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/tester"
)

const testTimeout = time.Minute // for each test

// TestReport is the outcome of [Test].
type TestReport struct {
	Tests    []TestResult
	Coverage []Coverage // of each policy file
}

// TestResult is the outcome of one test rule.
type TestResult struct {
	Name    string
	Place   string // FILE:LINE
	Shipped bool
	Skipped bool
	Output  string // what it printed
	Err     error  // nil unless it failed
}

// Coverage says which lines of a file the tests reached.
type Coverage struct {
	File            string
	Shipped         bool
	Reached, Missed []int
}

// Test runs a team's Rego tests and the shipped ones, compiled as the server
// compiles policies and with any trial live.
//
// A team's tests see the whole policy and the team's settings. The shipped tests
// see the shipped guards, or the files that replace them, with default settings.
func Test(ctx context.Context, options Options) (*TestReport, error) { return test(ctx, options, true) }

// TestOwn is [Test] without the shipped tests, which take far longer, unless a shipped file is replaced.
func TestOwn(ctx context.Context, options Options) (*TestReport, error) {
	return test(ctx, options, false)
}

func test(ctx context.Context, options Options, withShipped bool) (*TestReport, error) {
	found, err := readSources(options, false)
	if err == nil { // test files must not mend what the server would refuse
		_, err = compile(cmp.Or(found.trial, found), options)
	}
	if err != nil {
		return nil, err
	}
	found, err = readSources(options, true)
	if err = cmp.Or(err, found.trialErr); err != nil {
		return nil, err
	}
	found = cmp.Or(found.trial, found)
	whole, err := compile(found, options)
	if err != nil {
		return nil, err
	}

	isStock := map[string]bool{}
	for _, file := range found.files {
		isStock[file.name] = file.stock
		withShipped = withShipped || file.stock && file.layer != ShippedLayer
	}
	report, reached := &TestReport{}, cover.New()
	if withShipped {
		var stock *program
		if stock, err = compileStock(whole, found.files, options); err != nil {
			return nil, err
		}
		err = report.run(ctx, stock, reached, func(file string) bool { return isStock[file] })
	}
	err = errors.Join(err, report.run(ctx, whole, reached, func(file string) bool { return !isStock[file] }))
	report.addCoverage(reached.Report(whole.parsed), whole.parsed)
	return report, err
}

// compileStock leaves out the team's guards, tests and values for shipped
// settings. Its libraries and own settings stay, as a replaced file may use them.
func compileStock(whole *program, files []source, options Options) (*program, error) {
	defaults, err := loadSettings(Options{})
	if err != nil {
		return nil, err
	}
	values := maps.Clone(whole.settings.values)
	maps.Copy(values, defaults.values)
	files = slices.DeleteFunc(slices.Clone(files), func(file source) bool {
		return !file.stock && (isTest(file.name) || stageOf(whole.parsed[file.name].Package.Path) != nil)
	})
	return compileWith(&settings{values: values}, whole.ownData, files, options)
}

func (r *TestReport) run(ctx context.Context, p *program, reached *cover.Cover, wanted func(file string) bool) error {
	for name, module := range p.parsed {
		if !wanted(name) {
			module.Rules = slices.DeleteFunc(module.Rules, func(rule *ast.Rule) bool { return isTestRule(ruleName(rule)) })
		}
	}
	runner := tester.NewRunner().
		SetCompiler(newCompiler().WithEnablePrintStatements(true)).
		SetModules(p.parsed).
		SetStore(p.store).
		SetCoverageQueryTracer(reached).
		SetTimeout(testTimeout).
		RaiseBuiltinErrors(true)
	var results []*tester.Result
	err := storage.Txn(ctx, p.store, storage.TransactionParams{}, func(txn storage.Transaction) error {
		finished, err := runner.RunTests(ctx, txn)
		if err != nil {
			return explain(err)
		}
		for result := range finished {
			results = append(results, result)
		}
		return ctx.Err()
	})
	slices.SortFunc(results, func(a, b *tester.Result) int { return a.Location.Compare(b.Location) })
	lines := reached.Report(nil)
	for _, result := range results {
		r.Tests = append(r.Tests, TestResult{
			Name:    strings.TrimPrefix(result.Package, "data.") + "." + result.Name,
			Place:   fileAndLine(result.Location),
			Shipped: isShipped(result.Location.File),
			Skipped: result.Skip,
			Output:  string(result.Output),
			Err:     failureOf(result, lines),
		})
	}
	return err
}

// failureOf points at the last line of a test that was reached.
func failureOf(result *tester.Result, lines cover.Report) error {
	if result.Error != nil || !result.Fail {
		return withoutValues(result.Error)
	}
	var cases []string
	for names, part := range result.SubResults.Iter {
		if part.Fail && len(part.SubResults) == 0 {
			cases = append(cases, strings.Join(names, "/"))
		}
	}
	if len(cases) > 0 {
		return mistakeAt(result.Location, "these cases fail: %s", strings.Join(cases, ", "))
	}
	at, text := result.Location, strings.Split(string(result.Location.Text), "\n")
	last := 0
	if file := lines.Files[at.File]; file != nil {
		for _, span := range file.Covered {
			if offset := span.Start.Row - at.Row; offset < len(text) {
				last = max(last, offset)
			}
		}
	}
	return fmt.Errorf("%s:%d: this does not hold: %s", at.File, at.Row+last, strings.TrimSpace(text[last]))
}

func (r *TestReport) addCoverage(lines cover.Report, modules map[string]*ast.Module) {
	firstRows := func(spans []cover.Range) (rows []int) {
		for _, span := range spans {
			rows = append(rows, span.Start.Row)
		}
		slices.Sort(rows)
		return slices.Compact(rows)
	}
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		if isTest(name) {
			continue
		}
		missed := firstRows(lines.Files[name].NotCovered)
		reached := slices.DeleteFunc(firstRows(lines.Files[name].Covered), func(row int) bool { return slices.Contains(missed, row) })
		r.Coverage = append(r.Coverage, Coverage{File: name, Shipped: isShipped(name), Reached: reached, Missed: missed})
	}
}
