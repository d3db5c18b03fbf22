package policy

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
)

func TestABurstEvaluatesARuleOnce(t *testing.T) {
	t.Parallel()
	set := load(t, nil, "")
	var evaluations atomic.Int64
	rule := ruleQuery(ast.MustParseRef("data.postern.lib.secrets.masks"), func(*ast.Term) (bool, error) {
		evaluations.Add(1)
		time.Sleep(10 * time.Millisecond) // the others arrive meanwhile
		return true, nil
	})
	var calls sync.WaitGroup
	for range 50 {
		calls.Go(func() {
			e, end := set.begin(t.Context(), requestStage, &document{})
			defer end()
			if _, err := rule.run(e); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	wantEqual(t, evaluations.Load(), int64(1))
}
