package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"
	"github.com/shopspring/decimal"
)

// checkEntries is the function that guardEntries puts around a rule's value.
var checkEntries = register("entries", types.NewFunction(types.Args(types.S, types.A), types.NewArray(nil, types.A)),
	func(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
		name, values := textOf(operands[0]), elementsOf(operands[1])
		if len(values) == 0 {
			return halt(call, fmt.Errorf("%s: the rule applies, but its value is undefined; "+
				"something that the value reads is missing, so test for that in the body", name))
		}
		for _, value := range values {
			if err := shapes[name].check(value); err != nil {
				return halt(call, fmt.Errorf("%s: %w", name, err))
			}
		}
		return yield(operands[1])
	})

// replacements stand in for some of OPA's built-ins, by name.
var replacements = map[string]*ast.Builtin{}

func init() {
	replace(exactly(decimal.Decimal.Add), ast.Plus)
	replace(exactly(decimal.Decimal.Sub), ast.Minus)
	replace(exactly(decimal.Decimal.Mul), ast.Multiply)
	replace(exactSum, ast.Sum)
	replace(boundNumbers, ast.ToNumber, ast.JSONUnmarshal, ast.YAMLUnmarshal, ast.JWTDecode)
	replace(ofOneType(func(operands []*ast.Term) []*ast.Term { return operands[:2] }), orderings...)
	replace(ofOneType(func(operands []*ast.Term) []*ast.Term { return elementsOf(operands[0]) }), ast.Max, ast.Min)
	replace(refuseLocalZone, zonedBuiltins...)
}

// register adds a function to OPA, under a name that will not meet a policy's own.
func register(name string, decl *types.Function, run topdown.BuiltinFunc) *ast.Builtin {
	builtin := &ast.Builtin{Name: "__postern_" + name + "__", Decl: decl}
	ast.RegisterBuiltin(builtin)
	topdown.RegisterBuiltinFunc(builtin.Name, run)
	return builtin
}

func replace(wrap func(original topdown.BuiltinFunc) topdown.BuiltinFunc, originals ...*ast.Builtin) {
	for _, original := range originals {
		run := wrap(topdown.GetBuiltin(original.Name))
		replacements[original.Name] = register(strings.ReplaceAll(original.Name, ".", "_"), original.Decl, run)
	}
}

// halt ends an evaluation with a message that is safe to log.
func halt(call topdown.BuiltinContext, err error) error {
	return topdown.Halt{Err: &topdown.Error{Code: haltCode, Message: err.Error(), Location: call.Location}}
}

const haltCode = "postern_error"

// impureBuiltins reach the network, the clock or chance.
func impureBuiltins() map[string]struct{} {
	impure := map[string]struct{}{
		ast.CryptoX509ParseAndVerifyCertificates.Name:            {},
		ast.CryptoX509ParseAndVerifyCertificatesWithOptions.Name: {},
		ast.JSONMatchSchema.Name:                                 {},
		ast.JSONSchemaVerify.Name:                                {},
	}
	for _, builtin := range ast.Builtins {
		if builtin.Nondeterministic {
			impure[builtin.Name] = struct{}{}
		}
	}
	return impure
}

// useReplacements points a compiled rule's calls at the replacements.
func useReplacements(rule *ast.Rule) (err *ast.Error) {
	ast.WalkExprs(rule.Body, func(expr *ast.Expr) bool {
		if !expr.IsCall() {
			return false
		}
		name := expr.Operator().String()
		if slices.Contains(zonedBuiltins, ast.BuiltinMap[name]) && namesLocalZone(expr.Operands()) {
			err = ast.NewError(ast.CompileErr, expr.Location, "%v", errLocalZone)
		}
		if replacement := replacements[name]; replacement != nil {
			expr.Terms.([]*ast.Term)[0] = ast.NewTerm(replacement.Ref())
		}
		return false
	})
	return err
}

// exactly does arithmetic in decimal. OPA's is binary, where amounts of money do not add up.
func exactly(operate func(a, b decimal.Decimal) decimal.Decimal) func(topdown.BuiltinFunc) topdown.BuiltinFunc {
	return func(original topdown.BuiltinFunc) topdown.BuiltinFunc {
		return func(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
			numbers, ok := decimalsOf(operands[:2])
			if !ok {
				return original(call, operands, yield)
			}
			return yield(ast.NumberTerm(json.Number(operate(numbers[0], numbers[1]).String())))
		}
	}
}

func exactSum(original topdown.BuiltinFunc) topdown.BuiltinFunc {
	return func(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
		numbers, ok := decimalsOf(elementsOf(operands[0]))
		if !ok || len(numbers) == 0 {
			return original(call, operands, yield)
		}
		return yield(ast.NumberTerm(json.Number(decimal.Sum(numbers[0], numbers[1:]...).String())))
	}
}

func decimalsOf(terms []*ast.Term) ([]decimal.Decimal, bool) {
	numbers := make([]decimal.Decimal, len(terms))
	for i, term := range terms {
		number, ok := term.Value.(ast.Number)
		var err error
		if numbers[i], err = decimal.NewFromString(string(number)); !ok || err != nil {
			return nil, false
		}
	}
	return numbers, true
}

// boundNumbers holds numbers that arrive inside text to the same bounds as those in the input.
func boundNumbers(original topdown.BuiltinFunc) topdown.BuiltinFunc {
	return func(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
		return original(call, operands, func(result *ast.Term) error {
			var err error
			ast.WalkTerms(result, func(term *ast.Term) bool {
				if number, ok := term.Value.(ast.Number); ok && err == nil {
					err = checkNumber(string(number))
				}
				return err != nil
			})
			if err != nil {
				return halt(call, err)
			}
			return yield(result)
		})
	}
}

var orderings = []*ast.Builtin{ast.GreaterThan, ast.GreaterThanEq, ast.LessThan, ast.LessThanEq}

// ofOneType refuses to order values of different types. Rego orders them by type, so that 250 > "100" is false.
func ofOneType(ordered func(operands []*ast.Term) []*ast.Term) func(topdown.BuiltinFunc) topdown.BuiltinFunc {
	return func(original topdown.BuiltinFunc) topdown.BuiltinFunc {
		return func(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
			values := ordered(operands)
			for _, value := range values {
				if first, other := ast.ValueName(values[0].Value), ast.ValueName(value.Value); first != other {
					return halt(call, fmt.Errorf("the types %s and %s cannot be ordered; write numbers without quotes, and test a value with is_number first", first, other))
				}
			}
			return original(call, operands, yield)
		}
	}
}

// zonedBuiltins take a time as [nanoseconds, zone].
var zonedBuiltins = []*ast.Builtin{ast.Clock, ast.Date, ast.Weekday, ast.Format, ast.Diff, ast.AddDate}

var errLocalZone = errors.New(`the time zone "Local" differs between machines; name a zone, or use input.time`)

func namesLocalZone(operands []*ast.Term) bool {
	return slices.ContainsFunc(operands, func(operand *ast.Term) bool {
		parts := elementsOf(operand)
		return len(parts) > 1 && textOf(parts[1]) == "Local"
	})
}

func refuseLocalZone(original topdown.BuiltinFunc) topdown.BuiltinFunc {
	return func(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
		if namesLocalZone(operands) {
			return halt(call, errLocalZone)
		}
		return original(call, operands, yield)
	}
}

// originalName is the name by which authors know a built-in.
func originalName(name string) string {
	for original, replacement := range replacements {
		if replacement.Name == name {
			return original
		}
	}
	return name
}
