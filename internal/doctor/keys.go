package doctor

import (
	"context"
	"slices"

	"github.com/go-jose/go-jose/v4"

	"github.com/postern-mcp/postern/internal/fetch"
)

type publishedKey struct {
	jose.JSONWebKey
	issuer string
}

// fetchKeys merges every issuer's keys. Only the set of the token's own issuer has to be there.
func (e *exam) fetchKeys(ctx context.Context) {
	sets := 0
	for _, from := range e.issuers {
		keys, t := e.keysOf(ctx, from)
		if t != nil {
			e.find(t.problem, from.Issuer != e.jwt.Issuer, t.message)
			continue
		}
		sets++
		for _, key := range keys {
			e.keys = append(e.keys, publishedKey{key, from.Issuer})
		}
	}
	e.note("%s from %s", count(len(e.keys), "key"), count(sets, "issuer"))
}

func (e *exam) keysOf(ctx context.Context, from *issuer) ([]jose.JSONWebKey, *trouble) {
	if from.JWKSURI == "" {
		return nil, noKeys.with("The metadata of %s has no jwks_uri.", from.Issuer)
	}
	text, t := e.document(ctx, from.JWKSURI, noKeys)
	if t != nil {
		return nil, t
	}
	keys, err := fetch.ParseKeys(text)
	if err != nil {
		return nil, noKeys.with("At %s, %v.", from.JWKSURI, err)
	}
	return keys, nil
}

func (e *exam) checkSignature(context.Context) {
	header := e.jwt.signed.Signatures[0].Header
	var published, signers []string
	named := false
	for _, key := range e.keys {
		published = append(published, key.KeyID)
		if header.KeyID == "" || key.KeyID == "" || key.KeyID == header.KeyID {
			named = true
			if _, err := e.jwt.signed.Verify(key.JSONWebKey); err == nil {
				signers = append(signers, key.issuer)
			}
		}
	}
	switch {
	case slices.Contains(signers, e.jwt.Issuer):
		e.note("kid %q verifies the %s signature", header.KeyID, header.Algorithm)
	case len(signers) > 0:
		e.fail(keyOfOtherIssuer, "The token names the issuer %s, and its key %q is published by %s.", e.jwt.Issuer, header.KeyID, signers[0])
	case named:
		e.fail(badSignature, "The published key %q does not verify the token's signature.", header.KeyID)
	default:
		e.fail(keyUnknown, "The token's kid is %q, and the published keys are %q.", header.KeyID, published)
	}
}
