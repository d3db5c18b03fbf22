package policy

import (
	"slices"
	"testing"
)

func TestARecordNamesItsRuleAndStopsNothing(t *testing.T) {
	t.Parallel()
	set := load(t, inRequest(`record contains {"rule": "export", "message": "m"} if input.action.name == "export_all"`), "")
	decision := decide(t, set, call("export_all", `{}`))
	if !slices.Equal(decision.Records, []Record{{"export", "m"}}) || decision.verdict() != "allow" {
		t.Errorf("got %+v", decision)
	}
	if other := decide(t, set, call("list", `{}`)); len(other.Records) > 0 {
		t.Errorf("another tool got %+v", other.Records)
	}
}
