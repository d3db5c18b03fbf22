package idp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/postern-mcp/postern/internal/fetch"
)

// Entra and AD FS answer so when the access token was made for another API, and would again next time.
var userInfoIsNotForUs = []fetch.StatusError{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}

// addUserInfo fills in what the ID token lacks, since a provider may keep the address and groups for this endpoint:
// https://openid.net/specs/openid-connect-core-1_0.html#UserInfo
//
// An outage fails the sign-in. Going on would leave the person without their
// groups, and past any rule that denies by group, for as long as it lasts.
func (i *Issuer) addUserInfo(ctx context.Context, all claims, endpoint, token string) error {
	text, _, err := i.client.GetAs(ctx, endpoint, token, maxDocumentBytes)
	if status, ok := errors.AsType[fetch.StatusError](err); ok && slices.Contains(userInfoIsNotForUs, status) {
		return nil
	}
	if text = bytes.TrimSpace(text); err == nil && bytes.HasPrefix(text, []byte("ey")) {
		text, err = i.keys.VerifySignature(ctx, string(text))
	}
	if err != nil {
		return err
	}
	var more claims
	if err := json.Unmarshal(text, &more); err != nil {
		return err
	}
	if more.text("sub") != all.text("sub") {
		return errors.New("it describes another person than the ID token does")
	}
	switch email := all.text("email"); {
	case email != "" && email != more.text("email"):
		delete(more, "email_verified") // it is about another address
	case email == "" && more["email_verified"] != nil:
		delete(all, "email_verified") // it is about another address, or none
	}
	for name, value := range more {
		if all[name] == nil || string(all[name]) == "null" {
			all[name] = value
		}
	}
	return nil
}
