package idp

import "context"

// Endpoints says where the provider gives out tokens, and where it publishes its keys.
func (i *Issuer) Endpoints(ctx context.Context) (token, keys string, err error) {
	m, err := i.knownMetadata(ctx)
	if err != nil {
		return "", "", err
	}
	return m.TokenEndpoint, m.JWKSURI, nil
}
