package audit

import (
	"context"
	"errors"
	"fmt"

	"github.com/postern-mcp/postern/internal/store"
)

// Copy is the verdict on the database's copy of one replica's log.
type Copy struct {
	Summary
	Chain store.AuditChain
	Local bool  // it is of the log in the folder given
	Err   error // nil if the chain is whole
}

// VerifyCopies checks every chain in the database. A copy that has the head, if one is given, has a HeadSeq.
func VerifyCopies(ctx context.Context, state *store.Store, dir, head string) (copies []Copy, err error) {
	wanted, err := parseHead(head)
	if err != nil {
		return nil, err
	}
	local, _ := chainOf(dir) // the command may be run where no replica does
	err = state.ReadAudit(ctx, func(chain store.AuditChain, lines func(func([]byte) error) error) error {
		v := &verifier{wanted: wanted, at: position{path: "the copy"}}
		if err := lines(v.see); err != nil && !errors.Is(err, errDone) {
			return err
		}
		c := Copy{Summary: v.Summary, Chain: chain, Local: chain.ID == local}
		switch c.Head = v.head.String(); {
		case v.broken != nil:
			c.Err = v.broken
		case v.awaitsVoucher():
			c.Err = fmt.Errorf("records %d to %d were removed from the start of the copy, and no pruned event accounts for that", v.lastPruned+1, v.Pruned)
		case v.seq != chain.LastSeq:
			c.Err = fmt.Errorf("the copy ends at record %d, but its replica had copied up to record %d", v.seq, chain.LastSeq)
		case v.seq > 0 && c.Head != chain.Head:
			c.Err = fmt.Errorf("record %d, the last of the copy, was changed", v.seq)
		}
		copies = append(copies, c)
		return nil
	})
	return copies, err
}
