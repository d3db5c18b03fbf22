package auth

import (
	"errors"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

func TestAnAccountThatItsAddressKeptOutStaysOutWithoutIt(t *testing.T) {
	d, eve := newDoor(t), store.Identity{Email: "eve@example.com"}
	isBlocked := func(id, email string) bool {
		return errors.Is(d.MayEnter(t.Context(), policy.LoginInput{Kind: KindIssuer, Caller: policy.Caller{ID: id, Email: email}}), errBlocked)
	}
	must(d.Store.Block(t.Context(), eve, time.Now()))
	for _, email := range []string{eve.Email, "", "new@example.com", ""} {
		if !isBlocked("oidc:a#eve", email) || isBlocked("oidc:a#bob", "") {
			t.Errorf("with the address %q, the block misses its account or hits another", email)
		}
	}
	if must(0, d.Store.Unblock(t.Context(), eve)); isBlocked("oidc:a#eve", "") {
		t.Error("the account stays out once the block is lifted")
	}
}
