package policy

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// evaluationTimeout bounds all the rules of one question together.
const evaluationTimeout = 2 * time.Second

// evaluation is the work on one question that its stage's cache could not answer.
type evaluation struct {
	set      *Set
	stage    *stage
	document *document

	ctx    context.Context // carries the evaluation to readInput
	cancel topdown.Cancel

	input     *ast.Term // grows as rules read it
	converted []*field
	reads     []*field // of the rule in progress
	allReads  []*field
}

type evaluationKey struct{}

var documents = sync.Pool{New: func() any { return new(document) }}

// question is something that Postern asks of a stage, with the answers so far.
type question[T any] struct {
	stage  *stage
	decide func(*evaluation) (T, error)
	cache  cache[T]
}

func (q *question[T]) ask(ctx context.Context, set *Set, input document) (T, error) {
	d := documents.Get().(*document)
	input.key, input.clock = d.key, set.clock
	*d = input
	defer func() {
		*d = document{key: d.key}
		documents.Put(d)
	}()
	if hit := q.cache.get(d); hit != nil {
		return hit.answer, nil
	}
	return q.evaluate(ctx, set, d)
}

func (q *question[T]) evaluate(ctx context.Context, set *Set, d *document) (answer T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("postern.%s: the evaluation crashed: %v", q.stage.name, cause)
		}
	}()
	e, end := set.begin(ctx, q.stage, d)
	defer end()
	decided, err := q.decide(e)
	if err != nil {
		return answer, fmt.Errorf("postern.%s: %w", q.stage.name, err)
	}
	q.cache.put(d, e.allReads, decided)
	return decided, nil
}

// begin starts the clock of an evaluation, until end is called.
func (s *Set) begin(ctx context.Context, stage *stage, d *document) (e *evaluation, end func()) {
	ctx, stop := context.WithTimeout(ctx, s.timeout)
	e = &evaluation{set: s, stage: stage, document: d, cancel: topdown.NewCancel(), input: ast.ObjectTerm()}
	e.ctx = context.WithValue(ctx, evaluationKey{}, e)
	forget := context.AfterFunc(ctx, e.cancel.Cancel)
	return e, func() {
		forget()
		stop()
	}
}

// query is one rule, or one definition of a set rule. Each has its own cache,
// so one that reads the arguments does not make the others run again.
type query[T any] struct {
	body   ast.Body
	value  *ast.Term // the variable that body binds, or a constant
	decode func(values ast.Set) (T, error)
	cache  cache[T]

	// Calls that miss the cache together take turns, so that a burst after a start or reload
	// evaluates a costly rule once. That ends once the rule has given an answer that cannot be kept.
	turn        sync.Mutex
	uncacheable atomic.Bool
}

// ruleQuery asks for a whole rule. If that is undefined, decode gets nil.
func ruleQuery[T any](rule ast.Ref, decode func(*ast.Term) (T, error)) *query[T] {
	value := ast.VarTerm("value")
	return &query[T]{
		body:  ast.NewBody(ast.Equality.Expr(ast.NewTerm(rule), value)),
		value: value,
		decode: func(values ast.Set) (T, error) {
			if values.Len() == 0 {
				return decode(nil)
			}
			return decode(values.Slice()[0])
		},
	}
}

// definitionQuery asks for the entries that one definition adds to a set rule.
func definitionQuery(rule *ast.Rule) *query[*Decision] {
	return &query[*Decision]{body: rule.Body, value: rule.Head.Key, decode: func(entries ast.Set) (*Decision, error) {
		part := &Decision{}
		return part, entries.Iter(func(entry *ast.Term) error { return part.addEntry(ruleName(rule), entry) })
	}}
}

func (q *query[T]) run(e *evaluation) (answer T, err error) {
	hit := q.cache.get(e.document)
	if hit == nil && !q.uncacheable.Load() {
		q.turn.Lock()
		if hit = q.cache.get(e.document); hit != nil || q.uncacheable.Load() {
			q.turn.Unlock()
		} else {
			defer q.turn.Unlock()
		}
	}
	if hit != nil {
		e.allReads = appendNew(e.allReads, hit.reads...)
		return hit.answer, nil
	}
	e.reads = nil
	values, err := e.solve(q.body, q.value)
	if err != nil && !errors.Is(e.ctx.Err(), context.Canceled) || !canKey(e.reads) {
		q.uncacheable.Store(true)
	}
	if err != nil {
		return answer, err
	}
	if answer, err = q.decode(values); err != nil {
		return answer, err
	}
	q.cache.put(e.document, e.reads, answer)
	e.allReads = appendNew(e.allReads, e.reads...)
	return answer, nil
}

// solve returns every value that body gives a variable. A constant is returned if body holds.
func (e *evaluation) solve(body ast.Body, value *ast.Term) (ast.Set, error) {
	values := ast.NewSet()
	err := storage.Txn(e.ctx, e.set.store, storage.TransactionParams{}, func(txn storage.Transaction) error {
		return topdown.NewQuery(body).
			WithCompiler(e.set.compiler).
			WithStore(e.set.store).
			WithTransaction(txn).
			WithInput(e.input).
			WithIndexing(false).
			WithStrictBuiltinErrors(true).
			WithCancel(e.cancel).
			WithMetrics(metrics.NoOp()).
			Iter(e.ctx, func(result topdown.QueryResult) error {
				if variable, ok := value.Value.(ast.Var); ok {
					values.Add(result[variable])
				} else {
					values.Add(value)
				}
				return nil
			})
	})
	if err != nil && e.ctx.Err() != nil {
		return nil, mistakeAt(body[0].Location, "the evaluation was stopped (it may take %v): %w", e.set.timeout, e.ctx.Err())
	}
	return values, withoutValues(err)
}

// withoutValues rewords an evaluation's error for the log. OPA's own message
// may quote operands and results, and those may be secret.
func withoutValues(err error) error {
	failure, ok := errors.AsType[*topdown.Error](err)
	if !ok {
		return err
	}
	message := failure.Message
	if failure.Code == topdown.BuiltinErr || failure.Code == topdown.TypeErr {
		name, reason, _ := strings.Cut(message, ": ")
		if failure.Code == topdown.BuiltinErr || !typeMismatch.MatchString(reason) {
			reason = "it cannot work on the value that it was given"
		}
		message = fmt.Sprintf("%s: %s; check the value earlier in the rule", originalName(name), reason)
	}
	if failure.Code == topdown.ConflictErr {
		conflict, values, _ := strings.Cut(message, ":\n")
		message = conflict
		for _, location := range conflictLocation.FindAllStringSubmatch(values, -1) {
			message += ", at " + location[1]
		}
		message += "; let only one definition apply at a time"
	}
	return mistakeAt(failure.Location, "%s", message)
}

// typeMismatch matches the messages that name only types.
var typeMismatch = regexp.MustCompile(`^operand \d must be [a-z ,{}]+ but got (?:null|boolean|number|string|array|object|set)$`)

// conflictLocation matches the end of a line that lists a conflicting value.
var conflictLocation = regexp.MustCompile(`(?m)^.* at (.+:\d+)$`)
