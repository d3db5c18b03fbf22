//go:build !unix

package direct

import "net"

const canPeek = false

func isQuiet(net.Conn) bool { return false }
