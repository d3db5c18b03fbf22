package mcp

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream/mcp/internal/stdio"
)

// The cause goes to the service log, where no call's masks apply.
func TestAChildsRefusalOfTheHandshakeIsMasked(t *testing.T) {
	childIn, in := io.Pipe()
	out, childOut := io.Pipe()
	defer in.Close()
	go func() {
		defer childOut.Close()
		for lines := bufio.NewScanner(childIn); lines.Scan(); {
			request, _ := wire.ParseAnswer(lines.Bytes())
			_, _ = childOut.Write(lineOf(wire.Errorf(wire.CodeInternal, "the key hunter2 is wrong").Response(request.ID)))
		}
	}()
	options := Options{MessageBytes: defaultMessageBytes, Mask: strings.NewReplacer("hunter2", "***").Replace}
	p := newPeer(&stdio.Process{In: in, Out: out, Stop: func() error { return errClosed }}, options, "")
	if err := p.greet(t.Context()); err == nil || !strings.Contains(err.Error(), "the key *** is wrong") {
		t.Errorf("the cause is: %v", err)
	}
}
