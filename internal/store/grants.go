package store

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// The stages of a grant, in order.
const (
	StageConsent = "consent" // someone has signed in, and has yet to allow the client
	StageCode    = "code"    // allowed; the client has yet to redeem its code
	StageActive  = "active"
)

const (
	maxGrants = 200_000
	// Past these, the ones used longest ago make way.
	maxGrantsPerHolder = 10_000 // of one caller with one client
	maxRefreshTokens   = 100    // of one grant, unused; and as many in their grace
)

// ErrSpent means that a step which may happen once has happened already.
var ErrSpent = errors.New("already used")

// Grant is one client's permission to act as one caller at one resource.
type Grant struct {
	ID         string `json:"id"`
	Stage      string `json:"-"`
	ClientID   string `json:"client_id"`
	ClientName string `json:"client_name"`
	Caller     string `json:"caller"`
	// Issuer and Email are of a person from an outside provider.
	Issuer  string `json:"issuer,omitempty"`
	Subject string `json:"subject,omitempty"`
	Email   string `json:"email,omitempty"`
	Rights
	Resource    string    `json:"resource"` // its path: /mcp or /mcp/NAME
	RedirectURI string    `json:"redirect_uri,omitempty"`
	Address     string    `json:"address,omitempty"` // from which it was last used
	Challenge   string    `json:"-"`
	CodeHash    string    `json:"-"`
	Created     time.Time `json:"created"`
	Used        time.Time `json:"last_used"`
	Expires     time.Time `json:"expires"`
}

// Basis is the credentials that a new grant rests on. They are checked again
// as it is stored, so that no grant slips past a revocation.
type Basis struct {
	PasswordHash string // if the caller signed in with the password
	StoredClient bool   // the client has a row
}

const grantFields = `id, stage, client_id, client_name, caller, issuer, subject, email, rights, resource,
	redirect_uri, challenge, code_hash, created_at, used_at, expires_at, address`

func grantColumns(g *Grant) []any {
	return []any{&g.ID, &g.Stage, &g.ClientID, &g.ClientName, &g.Caller, &g.Issuer, &g.Subject, &g.Email,
		jsonColumn{&g.Rights}, &g.Resource, &g.RedirectURI, &g.Challenge, &g.CodeHash,
		(*millis)(&g.Created), (*millis)(&g.Used), (*millis)(&g.Expires), &g.Address}
}

// AddGrant stores a grant, in place of one with its id that still awaits
// consent. It returns ErrSpent if that one is further on, and ErrNotFound if
// the basis is gone.
func (s *Store) AddGrant(ctx context.Context, g Grant, basis Basis) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		password, err := setting[Password](ctx, tx, "password")
		if err != nil {
			return err
		}
		stored, err := touchClient(ctx, tx, g.ClientID, g.Created)
		if err != nil {
			return err
		}
		if stored != basis.StoredClient || g.Caller == PasswordCaller && password.Hash != basis.PasswordHash {
			return ErrNotFound
		}
		_, err = tx.ExecContext(ctx,
			`DELETE FROM grants WHERE id = $1 AND stage = 'consent' OR id =
			 (SELECT id FROM grants WHERE client_id = $2 AND caller = $3 ORDER BY used_at DESC LIMIT 1 OFFSET $4)`,
			g.ID, g.ClientID, g.Caller, maxGrantsPerHolder-1)
		if err != nil {
			return err
		}
		if err := checkRoom(ctx, tx, "grants", maxGrants); err != nil {
			return err
		}
		return once(execCount(ctx, tx,
			`INSERT INTO grants (`+grantFields+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)
			 ON CONFLICT DO NOTHING`, grantColumns(&g)...))
	})
}

// once is the outcome of a statement that changes nothing the second time.
func once(changed int64, err error) error {
	if err == nil && changed == 0 {
		return ErrSpent
	}
	return err
}

// Grant finds a grant that has not expired.
func (s *Store) Grant(ctx context.Context, id string, now time.Time) (Grant, error) {
	return queryRow(ctx, s.db, grantColumns, `SELECT `+grantFields+` FROM grants WHERE id = $1 AND expires_at > $2`, id, millis(now))
}

// GrantByCode finds the grant of a code, redeemed or not.
func (s *Store) GrantByCode(ctx context.Context, hash string, now time.Time) (Grant, error) {
	return queryRow(ctx, s.db, grantColumns,
		`SELECT `+grantFields+` FROM grants WHERE code_hash = $1 AND code_hash <> '' AND expires_at > $2`, hash, millis(now))
}

// Grants lists up to limit active grants, those used last first.
func (s *Store) Grants(ctx context.Context, now time.Time, limit int) ([]Grant, error) {
	return queryRows(ctx, s.db, grantColumns,
		`SELECT `+grantFields+` FROM grants WHERE stage = 'active' AND expires_at > $1 ORDER BY used_at DESC, id LIMIT $2`, millis(now), limit)
}

// TouchGrant records a use of a grant from g.Address, and so of its client.
func (s *Store) TouchGrant(ctx context.Context, g Grant, now time.Time) error {
	return s.write(unsynced(ctx), func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `UPDATE grants SET used_at = $1, address = $2 WHERE id = $3`, millis(now), g.Address, g.ID); err != nil {
			return err
		}
		_, err := touchClient(ctx, tx, g.ClientID, now)
		return err
	})
}

// HasGrants reports whether anyone has allowed a client.
func (s *Store) HasGrants(ctx context.Context, clientID string) (bool, error) {
	return queryRow(ctx, s.db, oneColumn[bool], `SELECT EXISTS (SELECT 1 FROM grants WHERE client_id = $1 AND stage = 'active')`, clientID)
}

// AllowGrant saves g's rights, code and expiry, if it still awaits consent
// and no later sign-in has taken its place.
func (s *Store) AllowGrant(ctx context.Context, g Grant) error {
	return once(execCount(ctx, s.writer,
		`UPDATE grants SET stage = 'code', rights = $1, code_hash = $2, expires_at = $3
		 WHERE id = $4 AND stage = 'consent' AND caller = $5 AND created_at = $6`,
		jsonColumn{g.Rights}, g.CodeHash, millis(g.Expires), g.ID, g.Caller, millis(g.Created)))
}

// RedeemGrant makes g active, with its Used, Expires and Address, if its code is still
// unredeemed. refreshHash may be empty.
func (s *Store) RedeemGrant(ctx context.Context, g Grant, refreshHash string) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		err := once(execCount(ctx, tx, `UPDATE grants SET stage = 'active', used_at = $1, expires_at = $2, address = $3 WHERE id = $4 AND stage = 'code'`,
			millis(g.Used), millis(g.Expires), g.Address, g.ID))
		if err != nil || refreshHash == "" {
			return err
		}
		return addRefreshToken(ctx, tx, g, refreshHash)
	})
}

// RefreshGrant trades one refresh token for another, and saves g's Used and
// Expires. A token works until grace after its first use. Then it is forgotten,
// and like any other that is not on record it gives ErrSpent.
func (s *Store) RefreshGrant(ctx context.Context, g Grant, oldHash, newHash string, grace time.Duration) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		// With no grace, a use that another request stamped a moment later counts too.
		_, err := tx.ExecContext(ctx, `DELETE FROM refresh_tokens WHERE grant_id = $1 AND used_at > 0 AND (used_at <= $2 OR $3)`,
			g.ID, millis(g.Used.Add(-grace)), grace == 0)
		if err != nil {
			return err
		}
		err = once(execCount(ctx, tx,
			`UPDATE refresh_tokens SET used_at = CASE WHEN used_at = 0 THEN $1 ELSE used_at END WHERE hash = $2 AND grant_id = $3`,
			millis(g.Used), oldHash, g.ID))
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `UPDATE grants SET used_at = $1, expires_at = $2 WHERE id = $3`, millis(g.Used), millis(g.Expires), g.ID); err != nil {
			return err
		}
		if _, err := touchClient(ctx, tx, g.ClientID, g.Used); err != nil {
			return err
		}
		return addRefreshToken(ctx, tx, g, newHash)
	})
}

// addRefreshToken bounds the used and the unused tokens apart. Racing clients
// leave unused ones behind, which must not crowd out one that is in its grace.
func addRefreshToken(ctx context.Context, tx *sql.Tx, g Grant, hash string) error {
	_, err := tx.ExecContext(ctx,
		`DELETE FROM refresh_tokens WHERE hash IN (
		   (SELECT hash FROM refresh_tokens WHERE grant_id = $1 AND used_at = 0 ORDER BY created_at DESC LIMIT 1 OFFSET $2),
		   (SELECT hash FROM refresh_tokens WHERE grant_id = $1 AND used_at > 0 ORDER BY used_at DESC LIMIT 1 OFFSET $3))`,
		g.ID, maxRefreshTokens-1, maxRefreshTokens)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO refresh_tokens (hash, grant_id, created_at) VALUES ($1, $2, $3)`, hash, g.ID, millis(g.Used))
	return err
}

// DenyGrant deletes a grant that still awaits consent, or returns ErrSpent.
func (s *Store) DenyGrant(ctx context.Context, id string) error {
	return once(execCount(ctx, s.writer, `DELETE FROM grants WHERE id = $1 AND stage = 'consent'`, id))
}

// EndGrant deletes a grant with its refresh tokens, and notes why for the audit log.
func (s *Store) EndGrant(ctx context.Context, id, reason, address string) error {
	return s.revoke(ctx, func(tx *sql.Tx) error {
		g, err := queryRow(ctx, tx, grantColumns, `DELETE FROM grants WHERE id = $1 RETURNING `+grantFields, id)
		if err != nil {
			return err
		}
		return addNote(ctx, tx, "grant_ended", NoteFields{Caller: g.Caller, Email: g.Email, ClientID: g.ClientID, Grant: id, Reason: reason, Address: address})
	})
}
