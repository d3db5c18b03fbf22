package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"
)

// Where a client came from.
const (
	OriginCreated    = "created"    // by an administrator
	OriginRegistered = "registered" // by itself
	OriginDocument   = "document"   // its id is the URL of its metadata, and it has no row
)

const (
	maxClients       = 100_000
	maxUnusedClients = 10_000
	maxAssertions    = 1_000_000
	// usedClientsStay is how long a registration outlasts its last grant or refresh.
	usedClientsStay = 365 * 24 * time.Hour
)

// Client is an OAuth client.
type Client struct {
	ID         string `json:"id"`
	Origin     string `json:"origin"`
	Name       string `json:"name"`
	SecretHash string `json:"-"`
	ClientMetadata
	Rights            // for a created client: the most that it can be granted
	Created time.Time `json:"created,omitzero"`
	Used    time.Time `json:"last_used,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
}

// ClientMetadata is the part of RFC 7591's metadata that decides what a client can do.
type ClientMetadata struct {
	RedirectURIs []string        `json:"redirect_uris,omitempty"`
	GrantTypes   []string        `json:"grant_types,omitempty"`
	AuthMethod   string          `json:"token_endpoint_auth_method,omitempty"`
	JWKSURI      string          `json:"jwks_uri,omitempty"`
	JWKS         json.RawMessage `json:"jwks,omitempty"`
}

// ClientSummary is a client in a list.
type ClientSummary struct {
	Client
	Grants int `json:"grants"`
}

const clientFields = `id, origin, name, secret_hash, metadata, rights, created_at, used_at, expires_at`

func clientColumns(c *Client) []any {
	return []any{&c.ID, &c.Origin, &c.Name, &c.SecretHash, jsonColumn{&c.ClientMetadata}, jsonColumn{&c.Rights},
		(*millis)(&c.Created), (*millis)(&c.Used), (*millis)(&c.Expires)}
}

// AddClient stores a client, or returns ErrExists. Registrations that nobody
// has signed in with make way for newer ones, so a flood cannot fill the table.
func (s *Store) AddClient(ctx context.Context, c Client) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx,
			`DELETE FROM clients WHERE origin = 'registered' AND used_at = 0 AND created_at <=
			 (SELECT created_at FROM clients WHERE origin = 'registered' AND used_at = 0 ORDER BY created_at DESC LIMIT 1 OFFSET $1)`,
			s.unusedClients-1)
		if err != nil {
			return err
		}
		if err := checkRoom(ctx, tx, "clients", maxClients); err != nil {
			return err
		}
		added, err := execCount(ctx, tx,
			`INSERT INTO clients (`+clientFields+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING`, clientColumns(&c)...)
		switch {
		case err != nil:
			return err
		case added == 0:
			return ErrExists
		case c.Origin == OriginCreated:
			return addNote(ctx, tx, "client_created", NoteFields{ClientID: c.ID, Scopes: c.Scopes})
		}
		return nil
	})
}

// Client finds a created or registered client that has not expired.
func (s *Store) Client(ctx context.Context, id string, now time.Time) (Client, error) {
	return queryRow(ctx, s.db, clientColumns,
		`SELECT `+clientFields+` FROM clients WHERE id = $1 AND (expires_at = 0 OR expires_at > $2)`, id, millis(now))
}

// Clients lists the stored clients, and those known by a document that hold a grant.
func (s *Store) Clients(ctx context.Context, now time.Time) ([]ClientSummary, error) {
	return queryRows(ctx, s.db, func(c *ClientSummary) []any { return append(clientColumns(&c.Client), &c.Grants) },
		`SELECT `+clientFields+`,
		        (SELECT count(*) FROM grants WHERE client_id = clients.id AND stage = 'active' AND grants.expires_at > $1)
		 FROM clients WHERE expires_at = 0 OR expires_at > $1
		 UNION ALL
		 SELECT client_id, 'document', max(client_name), '', '{}', '{}', min(created_at), max(used_at), 0, count(*)
		 FROM grants WHERE stage = 'active' AND expires_at > $1 AND client_id NOT IN (SELECT id FROM clients) GROUP BY client_id
		 ORDER BY 2, 7`, millis(now))
}

// RevokeClient deletes a client and its grants, and says how many those were.
func (s *Store) RevokeClient(ctx context.Context, id string) (grants int64, err error) {
	err = s.revoke(ctx, func(tx *sql.Tx) error {
		clients, err := execCount(ctx, tx, `DELETE FROM clients WHERE id = $1`, id)
		if err != nil {
			return err
		}
		if grants, err = execCount(ctx, tx, `DELETE FROM grants WHERE client_id = $1`, id); err != nil {
			return err
		}
		if clients+grants == 0 {
			return ErrNotFound
		}
		if _, err := endConnections(ctx, tx, "client:"+id, "", "client-revoked"); err != nil {
			return err
		}
		return addNote(ctx, tx, "client_revoked", NoteFields{ClientID: id, GrantsEnded: grants})
	})
	return grants, err
}

// SpendAssertion records a client assertion's use, or returns ErrSpent.
func (s *Store) SpendAssertion(ctx context.Context, hash string, expires time.Time) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		if err := checkRoom(ctx, tx, "assertions", maxAssertions); err != nil {
			return err
		}
		return once(execCount(ctx, tx, `INSERT INTO assertions (hash, expires_at) VALUES ($1, $2) ON CONFLICT DO NOTHING`, hash, millis(expires)))
	})
}

// touchClient records a use, which keeps a registration, and reports whether the client has a row.
func touchClient(ctx context.Context, tx *sql.Tx, id string, now time.Time) (bool, error) {
	touched, err := execCount(ctx, tx,
		`UPDATE clients SET used_at = $1, expires_at = CASE WHEN origin = 'registered' THEN $2 ELSE expires_at END WHERE id = $3`,
		millis(now), millis(now.Add(usedClientsStay)), id)
	return touched > 0, err
}
