package approval

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"time"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

var _ dispatch.Holds = (*Service)(nil)

// sealedCall is what is sealed for the release.
type sealedCall struct {
	Call  dispatch.Request
	Basis []string // from [Callers.Credentials]
}

// Keeps reports whether a caller has a hold that a repeat would join.
func (s *Service) Keeps(caller string) bool { return s.snapshot.Load().callers[caller] }

// Find returns the id of the hold that a repeat joins, or "".
func (s *Service) Find(ctx context.Context, key string) (id string, pending bool, err error) {
	row, err := s.store.HoldByKey(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return row.ID, State(row.State) == Pending, err
}

// Park files and announces a hold, unless there is one to join.
func (s *Service) Park(ctx context.Context, held *dispatch.HeldRequest) (id string, joined bool, err error) {
	ctx = context.WithoutCancel(ctx) // a hold that is stored must also be announced
	r := newRecord(held, time.Now().UTC())
	if r.Marks, err = s.store.MarkHistories(ctx, r.Caller, r.Created, maxShownMarks); err != nil {
		return "", false, err
	}
	if r.Email == "" && auth.IsPerson(r.Caller) {
		// An access token often has no address, and only that says whose call it is to their account at another provider.
		maker, err := s.store.Person(ctx, r.Caller)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return "", false, err
		}
		r.Email = maker.Email
	}
	sealed := sealedCall{Call: held.Call}
	if sealed.Basis, err = s.basisOf(ctx, held, r); err != nil {
		return "", false, err
	}
	if r.row.SealedCall, err = s.seal("call", r.ID, sealed); err != nil {
		return "", false, err
	}
	if held.Call.Reply != nil {
		if r.SealedReply, err = s.seal("reply", r.ID, held.Call.Reply); err != nil {
			return "", false, err
		}
	}
	if id, err = s.file(ctx, held, r); errors.Is(err, store.ErrTooManyHolds) {
		err = dispatch.ErrTooManyHolds
	}
	if err != nil {
		return "", false, err
	}
	if err := s.refresh(ctx); err != nil {
		s.parts.Log.Error("the holds could not be read", "error", err)
	}
	if id == r.ID && !r.Draft {
		r.Arguments, r.Reply = held.Action.Arguments, held.Call.Reply
		s.announce(ctx, r.HeldCall)
	}
	return id, id != r.ID, nil
}

// basisOf lets a hold that replaces another keep what was known of its client.
func (s *Service) basisOf(ctx context.Context, held *dispatch.HeldRequest, next *record) ([]string, error) {
	if held.Replaces == "" {
		return s.parts.Callers.Credentials(ctx, held.Call.Caller)
	}
	row, err := s.store.Hold(ctx, held.Replaces)
	if err != nil {
		return nil, err
	}
	old, err := recordOf(&row)
	if err != nil {
		return nil, err
	}
	var before sealedCall
	err = s.unseal("call", row.ID, row.SealedCall, &before)
	next.Attended = old.Attended
	return before.Basis, err
}

func (s *Service) file(ctx context.Context, held *dispatch.HeldRequest, r *record) (id string, err error) {
	note, err := r.save()
	if err != nil {
		return "", err
	}
	if held.Replaces == "" {
		return s.store.AddHold(ctx, *r.row, held.MaxPending, *note)
	}
	return r.ID, s.store.ReplaceHold(ctx, held.Replaces, changeBy(func(old *record, now time.Time) error {
		if old.State != Running {
			return errMovedOn
		}
		old.Next = r.ID
		old.end(Replaced, "Rules that its approval does not cover now hold it, as "+r.ID+".", now)
		return nil
	}), *r.row, *note)
}

func newRecord(held *dispatch.HeldRequest, now time.Time) *record {
	var id [8]byte
	rand.Read(id[:])
	call := &held.Call
	h := HeldCall{
		ID: hex.EncodeToString(id[:]), State: Pending, CallID: call.Approval.CallID, Ref: call.Ref,
		Caller: call.Caller.ID, Email: call.Caller.Email, ClientName: call.Caller.Client.Name, Address: call.Approval.Address,
		Upstream: call.Upstream, Method: call.Method, Tool: call.Tool, Action: held.Action.Name, Risk: held.Action.Risk,
		Author: call.Author, AuthorEmail: call.AuthorEmail, Created: now, Expires: now.Add(holdLasts),
	}
	for _, rule := range call.Approval.Rules {
		h.Rules = append(h.Rules, Rule{rule.Rule, rule.Message, rule.Approvers, rule.Quorum})
	}
	row := &store.HoldRow{ID: h.ID, Key: held.Key, Caller: h.Caller, Ref: h.Ref, Created: now, Arguments: string(held.Action.Arguments)}
	var delay time.Duration
	if delay, h.Draft = termsOf(call.Approval.Rules); 0 < delay && delay < holdLasts {
		h.ReleaseAt = now.Add(delay)
	}
	r := &record{details{HeldCall: h, Attended: held.Attended, Unannounced: !h.Draft}, row}
	r.schedule(now)
	return r
}

// termsOf gives a delay only if every rule has one, and a draft only if every rule says so.
func termsOf(rules []policy.Hold) (delay time.Duration, draft bool) {
	timed, draft := true, true
	for _, rule := range rules {
		delay, timed, draft = max(delay, rule.ReleaseAfter), timed && rule.ReleaseAfter > 0, draft && rule.Draft
	}
	if !timed {
		delay = 0
	}
	return delay, draft
}
