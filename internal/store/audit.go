package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
)

// ErrChainMoved says that the copy of an audit log does not end where its replica thought.
var ErrChainMoved = errors.New("the database's copy of the audit log has changed")

// AuditChain describes the copy of one replica's audit log.
type AuditChain struct {
	ID      string
	Replica string // its host and address, for people to read
	LastSeq uint64
	Head    string // the hash of that record
	Bytes   int64
	Written time.Time // of that record
	Seen    time.Time // when the replica last showed that it runs
}

// AuditRecord is one line of an audit log.
type AuditRecord struct {
	Chain   string
	Seq     uint64
	Written int64 // Unix microseconds
	Line    string
}

const selectChains = `SELECT id, replica, last_seq, head, bytes, written_at, seen_at FROM audit_chains `

func chainColumns(c *AuditChain) []any {
	return []any{&c.ID, &c.Replica, &c.LastSeq, &c.Head, &c.Bytes, (*millis)(&c.Written), (*millis)(&c.Seen)}
}

// AuditChains lists the copies, the one written to longest ago first.
func (s *Store) AuditChains(ctx context.Context) ([]AuditChain, error) {
	return queryRows(ctx, s.db, chainColumns, selectChains+`ORDER BY written_at, id`)
}

// AuditChain returns the zero chain for an id that has no copy.
func (s *Store) AuditChain(ctx context.Context, id string) (AuditChain, error) {
	return auditChain(ctx, s.db, id)
}

func auditChain(ctx context.Context, q querier, id string) (AuditChain, error) {
	chain, err := queryRow(ctx, q, chainColumns, selectChains+`WHERE id = $1`, id)
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return chain, err
}

// writeChain keeps out of the way of all other writers: nothing else touches these tables.
func (s *Store) writeChain(ctx context.Context, id string, change func(*sql.Tx, AuditChain) error) error {
	return s.writer.transact(ctx, lockKeys("audit "+id), func(tx *sql.Tx) error {
		chain, err := auditChain(ctx, tx, id)
		if err != nil {
			return err
		}
		return change(tx, chain)
	})
}

// ExtendAudit adds records to a copy whose head is after, deletes those up to
// the seq pruned, and stores all of chain but its Bytes. The error may be [ErrChainMoved].
func (s *Store) ExtendAudit(ctx context.Context, chain AuditChain, after string, records []AuditRecord, pruned uint64) error {
	return s.writeChain(ctx, chain.ID, func(tx *sql.Tx, before AuditChain) error {
		if before.Head != after {
			return ErrChainMoved
		}
		chain.Bytes = before.Bytes
		rows := inserter{tx: tx, table: "audit_records", columns: []string{"chain", "seq", "written_at", "line"}}
		for _, r := range records {
			stored := r.Line
			if s.Shared() {
				stored = escapeText(stored) // which is what pruning measures
			}
			chain.Bytes += int64(len(stored))
			if err := rows.add(ctx, chain.ID, r.Seq, r.Written, r.Line); err != nil {
				return err
			}
		}
		if err := rows.flush(ctx); err != nil {
			return err
		}
		if pruned > 0 {
			sizes, err := queryRows(ctx, tx, oneColumn[int64],
				`DELETE FROM audit_records WHERE chain = $1 AND seq <= $2 RETURNING octet_length(line)`, chain.ID, pruned)
			if err != nil {
				return err
			}
			for _, size := range sizes {
				chain.Bytes -= size
			}
		}
		_, err := tx.ExecContext(ctx,
			`INSERT INTO audit_chains (id, replica, last_seq, head, bytes, written_at, seen_at) VALUES ($1, $2, $3, $4, $5, $6, $7)
			 ON CONFLICT (id) DO UPDATE SET replica = $2, last_seq = $3, head = $4, bytes = $5, written_at = $6, seen_at = $7`, chainColumns(&chain)...)
		return err
	})
}

// DeleteAuditChain deletes a whole copy, unless its replica has been seen since chain was read.
func (s *Store) DeleteAuditChain(ctx context.Context, chain AuditChain, reason string) error {
	ctx = patiently(ctx)
	return s.writeChain(ctx, chain.ID, func(tx *sql.Tx, now AuditChain) error {
		if !now.Seen.Equal(chain.Seen) {
			return nil
		}
		for _, statement := range []string{`DELETE FROM audit_records WHERE chain = $1`, `DELETE FROM audit_chains WHERE id = $1`} {
			if _, err := tx.ExecContext(ctx, statement, chain.ID); err != nil {
				return err
			}
		}
		return addNote(ctx, tx, "chain_pruned", NoteFields{Chain: chain.ID, Replica: chain.Replica, LastSeq: chain.LastSeq, LastHash: chain.Head, Reason: reason})
	})
}

// ReadAudit shows visit each copy as it is at one moment. lines passes on that copy's lines in order.
func (s *Store) ReadAudit(ctx context.Context, visit func(chain AuditChain, lines func(each func([]byte) error) error) error) error {
	return s.snapshot(ctx, func(ctx context.Context, tx *sql.Tx) error {
		// Records that have lost their chain's row are shown too, since the console lists them.
		chains, err := queryRows(ctx, tx, chainColumns, selectChains+`UNION ALL
			SELECT DISTINCT chain, '', 0, '', 0, 0, 0 FROM audit_records WHERE chain NOT IN (SELECT id FROM audit_chains) ORDER BY 2, 1`)
		for i := 0; i < len(chains) && err == nil; i++ {
			err = visit(chains[i], func(each func([]byte) error) error {
				var line []byte
				return eachRow(ctx, tx, []any{&line}, func() error { return each(line) }, `SELECT line FROM audit_records WHERE chain = $1 ORDER BY seq`, chains[i].ID)
			})
		}
		return err
	})
}

// AuditLines selects the lines of a span that have each of WithAll, or else OrWith. SQLite ignores the letter case.
type AuditLines struct {
	Since, Before time.Time
	WithAll       []string
	OrWith        string
}

var escapeLike = strings.NewReplacer(`\`, `\\`, "%", `\%`, "_", `\_`)

// condition numbers its arguments after the given ones.
func (l AuditLines) condition(args []any) (string, []any) {
	has := func(text string) string {
		args = append(args, "%"+escapeLike.Replace(text)+"%")
		return fmt.Sprintf(`line LIKE $%d ESCAPE '\'`, len(args))
	}
	condition := "TRUE"
	for _, text := range l.WithAll {
		condition += " AND " + has(text)
	}
	if l.OrWith != "" {
		condition += " OR " + has(l.OrWith)
	}
	return condition, args
}

// AuditNewestFirst passes on such lines of all copies, until each returns false. It holds no connection while each runs.
func (s *Store) AuditNewestFirst(ctx context.Context, lines AuditLines, each func(line []byte) bool) error {
	const page = 500
	ctx = patiently(ctx) // a rare line may be far back
	columns := func(r *AuditRecord) []any { return []any{&r.Written, &r.Chain, &r.Seq, &r.Line} }
	for at := (AuditRecord{Written: lines.Before.UnixMicro()}); ; {
		condition, args := lines.condition([]any{at.Written, at.Chain, at.Seq, lines.Since.UnixMicro(), page})
		records, err := queryRows(ctx, s.db, columns, `SELECT written_at, chain, seq, line FROM audit_records
			WHERE (written_at, chain, seq) < ($1, $2, $3) AND written_at >= $4 AND (`+condition+`)
			ORDER BY written_at DESC, chain DESC, seq DESC LIMIT $5`, args...)
		for _, at = range records {
			if !each([]byte(at.Line)) {
				return nil
			}
		}
		if err != nil || len(records) < page {
			return err
		}
	}
}
