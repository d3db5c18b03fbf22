package approval

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

func person(name string, groups ...string) Approver {
	return Approver{ID: "oidc:https://id.example#" + name, Email: name + "@example.com", Groups: groups}
}

var (
	ann, bob, cat = person("ann", "security"), person("bob", "security"), person("cat", "security")
	twoOfSecurity = policy.Hold{Rule: "two", Approvers: []string{"group:security"}, Quorum: 2}
)

func (w *world) parkFor(s *Service, maker Approver, rules ...policy.Hold) string {
	w.Helper()
	id, _, err := s.Park(w.Context(), &dispatch.HeldRequest{
		Key: maker.ID, MaxPending: 20, Attended: true, Action: policy.Action{Arguments: []byte(`{}`)},
		Call: dispatch.Request{Caller: policy.Caller{ID: maker.ID, Email: maker.Email}, Approval: &dispatch.Approval{Rules: rules}},
	})
	if err != nil {
		w.Fatal(err)
	}
	return id
}

// race has each approve eight times at once, through two servers, and returns how many approvals counted.
func (w *world) race(servers [2]*Service, id string, approvers ...Approver) int64 {
	var counted atomic.Int64
	var all sync.WaitGroup
	for i := range 8 {
		for _, approver := range approvers {
			all.Go(func() {
				if _, err := servers[i%2].Approve(w.Context(), id, approver); err == nil {
					counted.Add(1)
				}
			})
		}
	}
	all.Wait()
	time.Sleep(2 * time.Second)
	return counted.Load()
}

func TestAQuorumOfTwoRunsOnceUnderARace(t *testing.T) {
	inWorld(t, func(w *world) {
		var servers [2]*Service
		for i := range servers {
			servers[i], _ = w.serve()
		}
		id := w.parkFor(servers[0], person("dan"), twoOfSecurity)
		if counted := w.race(servers, id, ann); counted != 1 || w.runs.Load() != 0 {
			t.Fatalf("one person counted %d times, and the call ran %d times", counted, w.runs.Load())
		}
		if counted := w.race(servers, id, ann, bob, cat); counted != 1 || w.runs.Load() != 1 {
			t.Fatalf("%d more approvals counted, and the call ran %d times", counted, w.runs.Load())
		}
		if h := w.want(servers[1], id, Done); len(h.Approvals) != 2 || h.Approvals[0].By == h.Approvals[1].By {
			t.Errorf("approved by %+v", h.Approvals)
		}
		id = w.parkFor(servers[0], person("eve"), twoOfSecurity)
		if counted := w.race(servers, id, ann, bob, cat); counted != 2 || w.runs.Load() != 2 {
			t.Errorf("of three at once, %d counted, and the two calls ran %d times", counted, w.runs.Load())
		}
	})
}

func TestWhoseApprovalCounts(t *testing.T) {
	var (
		anyone       = policy.Hold{Rule: "anyone"}
		anyTwo       = policy.Hold{Rule: "any-two", Quorum: 2}
		password     = Approver{ID: "admin", Owner: true}
		root, deploy = Approver{ID: "cli:root", Owner: true}, Approver{ID: "cli:deploy", Owner: true}
		annElsewhere = Approver{ID: "oidc:https://other.example#7", Email: ann.Email, Groups: ann.Groups}
		annAsOwner   = Approver{ID: ann.ID, Email: ann.Email, Groups: ann.Groups, Owner: true}
		dan          = person("dan")
	)
	only := func(quorum int, approvers ...string) policy.Hold {
		return policy.Hold{Rule: approvers[0], Approvers: approvers, Quorum: quorum}
	}
	type (
		rules = []policy.Hold
		by    = []Approver
	)
	for name, c := range map[string]struct {
		maker   Approver
		rules   rules
		by      by
		refusal string // of the last
		runs    bool
	}{
		"one's own call":                {ann, rules{anyone}, by{ann}, "your own call", false},
		"under another account":         {ann, rules{anyone}, by{annElsewhere}, "your own call", false},
		"another's call":                {ann, rules{anyone}, by{dan}, "", true},
		"an owner's own":                {ann, rules{anyone}, by{annAsOwner}, "", true},
		"an owner's own, with terms":    {ann, rules{twoOfSecurity}, by{annAsOwner}, "your own call", false},
		"a link, for a person's call":   {ann, rules{anyone}, by{{ID: "send-button"}}, "has to sign in", false},
		"two accounts of one person":    {dan, rules{twoOfSecurity}, by{ann, annElsewhere}, "already", false},
		"outside the group":             {ann, rules{twoOfSecurity}, by{bob, dan}, "1 more approval from group:security", false},
		"a person and the password":     {dan, rules{anyTwo}, by{ann, password}, "does not count", false},
		"a terminal that is not named":  {dan, rules{only(1, "group:security")}, by{root}, "does not count", false},
		"the password, named":           {dan, rules{only(1, "admin")}, by{password}, "", true},
		"two terminals, named":          {dan, rules{only(2, "cli:*")}, by{root, deploy}, "", true},
		"a terminal and a person":       {dan, rules{only(2, "cli:*", "group:security")}, by{root, ann}, "", false},
		"an address in another case":    {dan, rules{only(1, "email:Ann@Example.com")}, by{ann}, "", true},
		"one of two rules":              {dan, rules{only(1, "email:ann@*"), only(1, "email:bob@*")}, by{ann}, "", false},
		"both of two rules":             {dan, rules{only(1, "email:ann@*"), only(1, "email:bob@*")}, by{ann, bob}, "", true},
		"a plain rule beside the terms": {ann, rules{anyone, twoOfSecurity}, by{dan}, "2 approvals", false},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				s, _ := w.serve()
				id := w.parkFor(s, c.maker, c.rules...)
				var err error
				for _, approver := range c.by {
					if err != nil {
						t.Fatal(err)
					}
					_, err = s.Approve(w.Context(), id, approver)
				}
				why, _ := errors.AsType[IneligibleError](err)
				if (err == nil) != (c.refusal == "") || !strings.Contains(string(why), c.refusal) {
					t.Errorf("the last approval gave %v", err)
				}
				if time.Sleep(time.Second); (w.runs.Load() == 1) != c.runs {
					t.Errorf("it ran %d times", w.runs.Load())
				}
			})
		})
	}
}

func TestABlockedPersonLosesTheirHoldsAndTheirApprovals(t *testing.T) {
	inWorld(t, func(w *world) {
		s, _ := w.serve()
		hers, his := w.parkFor(s, ann, twoOfSecurity), w.parkFor(s, person("dan"), twoOfSecurity)
		servers := [2]*Service{s, s}
		w.race(servers, his, ann)
		if cancelled, err := s.Withdraw(w.Context(), store.Identity{Email: ann.Email}, Approver{ID: "admin"}); cancelled != 1 || err != nil {
			t.Fatal(cancelled, err)
		}
		w.want(s, hers, Cancelled)
		w.race(servers, his, bob)
		w.want(s, his, Pending)
		w.race(servers, his, cat)
		w.want(s, his, Done)
	})
}

func TestNobodyApprovesAReplyThatTheyWrote(t *testing.T) {
	h := HeldCall{Caller: "source:chats", Author: ann.ID, AuthorEmail: ann.Email, Rules: []Rule{{Rule: "reply"}}}
	if own, others := h.CheckApprover(ann), h.CheckApprover(bob); own == nil || others != nil {
		t.Errorf("its author gets %v, and someone else %v", own, others)
	}
}

func TestACallWithoutAnAddressIsStillItsMakers(t *testing.T) {
	inWorld(t, func(w *world) {
		s, _ := w.serve()
		elsewhere := Approver{ID: "oidc:https://other.example#7"}
		if err := w.store.SeePerson(w.Context(), store.Person{ID: elsewhere.ID, Email: ann.Email}, time.Now()); err != nil {
			t.Fatal(err)
		}
		id := w.parkFor(s, elsewhere, policy.Hold{Rule: "one"})
		if _, err := s.Approve(w.Context(), id, ann); err == nil || !strings.Contains(err.Error(), "your own call") {
			t.Fatalf("its maker gets %v", err)
		}
		w.race([2]*Service{s, s}, id, bob)
		w.want(s, id, Done)
	})
}

func TestAHoldStaysApprovedIfTheOthersSuffice(t *testing.T) {
	inWorld(t, func(w *world) {
		s, _ := w.serve()
		s.Drain()
		id := w.parkFor(s, person("dan"), policy.Hold{Rule: "one", Approvers: []string{"group:security"}}, policy.Hold{Rule: "bob", Approvers: []string{bob.ID}})
		w.race([2]*Service{s, s}, id, ann)
		w.race([2]*Service{s, s}, id, bob)
		if _, err := s.Withdraw(w.Context(), store.Identity{Email: ann.Email}, Approver{ID: "admin"}); err != nil {
			t.Fatal(err)
		}
		w.want(s, id, Approved)
	})
}
