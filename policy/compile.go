package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"

	"github.com/postern-mcp/postern/policy/lint"
)

// program is policies and data that have passed every check made at load.
type program struct {
	parsed     map[string]*ast.Module
	compiler   *ast.Compiler
	settings   *settings
	read       map[string]bool   // the top-level settings that its rules read
	entryNames map[string]string // by FILE:LINE, the "rule" that a definition spells out
	data       map[string]any
	ownData    *dataTree
	names      *lint.Names
	store      storage.Store
}

func compile(found *sources, options Options) (*program, error) {
	data, err := readData(found.dataFiles, options.Settings)
	if err != nil {
		return nil, err
	}
	options.Settings = data.settings(options.Settings)
	settings, err := loadSettings(options)
	if err != nil {
		return nil, data.locate(err)
	}
	files, err := withoutIdleProfiles(found.files, settings, options)
	if err != nil {
		return nil, data.locate(err)
	}
	return compileWith(settings, data, files, options)
}

func compileWith(settings *settings, data *dataTree, files []source, options Options) (_ *program, err error) {
	hosts := []any{}
	for _, host := range options.Hosts {
		hosts = append(hosts, host)
	}
	p := &program{compiler: newCompiler(), settings: settings, ownData: data, data: maps.Clone(data.values)}
	p.data[settingsKey], p.data["server"] = settings.values, map[string]any{"hosts": hosts, "public_url": options.PublicURL, "prefixes": prefixesOf(options)}
	if p.parsed, err = parse(files); err != nil {
		return nil, err
	}
	p.entryNames = map[string]string{}
	for _, rule := range definitionsOf(p.parsed, requestStage, isSetRule) {
		if entry := rule.Head.Key; entry != nil {
			p.entryNames[fileAndLine(rule.Location)] = textOf(member(entry, "rule"))
		}
	}
	modules := inOrder(p.parsed)
	if err := errors.Join(checkStructure(modules), guardEntries(modules)); err != nil {
		return nil, err
	}
	if p.compiler.Compile(p.parsed); p.compiler.Failed() {
		return nil, explain(p.compiler.Errors)
	}
	modules = inOrder(p.compiler.Modules)
	p.read, err = checkData(p.compiler, modules, p.data)
	err = errors.Join(
		err,
		checkStageInputs(p.compiler, modules),
		checkProfileRules(p.compiler, modules),
		p.readNames(files),
	)
	if err != nil {
		return nil, err
	}
	p.store = inmem.NewFromObjectWithOpts(p.data, inmem.OptReturnASTValuesOnRead(true))
	return p, nil
}

func parse(files []source) (map[string]*ast.Module, error) {
	// With this keyword, "not x in y" holds when x is undefined.
	options := ast.ParserOptions{RegoVersion: ast.RegoV1, FutureKeywords: []string{"not"}}
	options.Capabilities = ast.CapabilitiesForThisVersion()
	modules := map[string]*ast.Module{}
	var errs []error
	for _, file := range files {
		module, err := ast.ParseModuleWithOpts(file.name, file.text, options)
		if _, located := errors.AsType[ast.Errors](err); located {
			errs = append(errs, explain(err))
		} else if err != nil && strings.HasSuffix(err.Error(), "empty module") {
			errs = append(errs, fmt.Errorf("%s: the file is empty; begin it with a package line, such as: package postern.request", file.name))
		} else if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", file.name, err))
		}
		modules[file.name] = module
	}
	return modules, errors.Join(errs...)
}

func newCompiler() *ast.Compiler {
	capabilities := ast.CapabilitiesForThisVersion()
	capabilities.AllowNet = []string{}
	capabilities.Builtins = slices.DeleteFunc(capabilities.Builtins, func(b *ast.Builtin) bool { return b == readInput })
	//nolint:staticcheck // left out of the capabilities, an impure built-in would only be called undefined
	return ast.NewCompiler().
		WithCapabilities(capabilities).
		WithUnsafeBuiltins(impureBuiltins()).
		WithSchemas(inputSchemas()).
		// To index [x[k] | f(k)], OPA calls f with k unbound, and a built-in in f then fails.
		WithSkipStages(ast.StageBuildComprehensionIndices).
		WithStageAfterID(ast.StageCheckDeprecatedBuiltins, ast.CompilerStageDefinition{
			Name: "Postern", MetricName: "compile_stage_postern", Stage: finishRules,
		})
}

// finishRules runs after OPA's own checks, so that their messages name what the author wrote.
func finishRules(compiler *ast.Compiler) *ast.Error {
	var first *ast.Error
	eachBranch(compiler, func(rule *ast.Rule) {
		moveGuardsLast(rule)
		first = cmp.Or(first, useReplacements(rule))
	})
	return first
}

// eachBranch visits every rule and every "else".
func eachBranch(compiler *ast.Compiler, visit func(*ast.Rule)) {
	for _, module := range inOrder(compiler.Modules) {
		for _, rule := range module.Rules {
			for ; rule != nil; rule = rule.Else {
				visit(rule)
			}
		}
	}
}

func inOrder(modules map[string]*ast.Module) []*ast.Module {
	var list []*ast.Module
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		list = append(list, modules[name])
	}
	return list
}
