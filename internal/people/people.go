// Package people lists and blocks those who sign in through an identity provider.
package people

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/selector"
	"github.com/postern-mcp/postern/internal/store"
)

const maxNameBytes = 2048

// Mistake is an error that is meant for whoever named the person.
type Mistake string

func (m Mistake) Error() string { return string(m) }

// List has the blocked first, and then those seen last.
func List(ctx context.Context, s *store.Store) ([]store.Person, error) {
	seen, errSeen := s.People(ctx)
	strangers, err := s.BlockedStrangers(ctx)
	all := slices.Concat(seen, strangers)
	slices.SortStableFunc(all, func(a, b store.Person) int { return b.Blocked.Compare(a.Blocked) })
	return all, errors.Join(errSeen, err)
}

// CallerIDs returns the ids of the accounts that have an address. Any other name stands for itself.
func CallerIDs(ctx context.Context, s *store.Store, name string) ([]string, error) {
	if address, ok := selector.Address(name); ok {
		if who, seen, err := s.Identify(ctx, "", address); seen || err != nil {
			return who.IDs, err
		}
	}
	return []string{name}, nil
}

// Marks lists up to limit marks for each of the [CallerIDs] of a name, or for all callers together for "".
func Marks(ctx context.Context, s *store.Store, name string, limit int) (marks []store.CallerMark, err error) {
	ids, err := CallerIDs(ctx, s, name)
	for _, id := range ids {
		some, errSome := s.MarkHistories(ctx, id, time.Now(), limit)
		marks, err = append(marks, some...), errors.Join(err, errSome)
	}
	return marks, err
}

// identify takes an id, or an address with or without email: before it.
func identify(ctx context.Context, s *store.Store, name string) (who store.Identity, seen bool, err error) {
	name = strings.TrimSpace(name)
	switch address, isAddress := selector.Address(name); {
	case len(name) > maxNameBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
	case auth.IsPerson(name) && strings.Contains(name, "#") && !strings.Contains(name, "*"):
		return s.Identify(ctx, name, "")
	case strings.HasPrefix(name, "token:") || strings.HasPrefix(name, "client:") || name == store.PasswordCaller:
		return who, false, Mistake("that is a credential, not a person; use `postern token revoke`, `postern client revoke` or `postern password reset`")
	case isAddress:
		return s.Identify(ctx, "", address)
	}
	return who, false, Mistake(fmt.Sprintf("%.100q names no one person; give an email address, or an id as `postern people list` shows it", name))
}

// Block ends all that a person has and keeps them out, and says so in a sentence or two.
func Block(ctx context.Context, s *store.Store, holds *approval.Service, name string, by approval.Approver) (string, error) {
	who, seen, err := identify(ctx, s, name)
	if err != nil {
		return "", err
	}
	ended, err := s.Block(ctx, who, time.Now())
	if err != nil {
		return "", err
	}
	cancelled, err := holds.Withdraw(ctx, who, by)
	switch {
	case err != nil:
		return "", fmt.Errorf("the person is blocked, and none of their held calls can run, but cancelling those failed: %w", err)
	case !seen:
		return "Blocked " + nameOf(who) + ". Nobody has signed in under that name yet, so check its spelling.", nil
	}
	return fmt.Sprintf("Blocked %s, and ended %s, %s, %s and %s.", nameOf(who), counted(ended.Grants, "grant"), counted(ended.Sessions, "console session"),
		counted(int64(cancelled), "held call"), counted(ended.UpstreamCredentials, "upstream credential")), nil
}

// Unblock lets a person sign in again, and says so.
func Unblock(ctx context.Context, s *store.Store, name string) (string, error) {
	who, _, err := identify(ctx, s, name)
	if err == nil {
		err = s.Unblock(ctx, who)
	}
	if errors.Is(err, store.ErrNotFound) {
		err = Mistake(nameOf(who) + " is not blocked; `postern people list` shows who is")
	}
	if err != nil {
		return "", err
	}
	return "Unblocked " + nameOf(who) + ", who can now sign in again.", nil
}

func nameOf(who store.Identity) string { return cmp.Or(who.Email, strings.Join(who.IDs, ", ")) }

func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
