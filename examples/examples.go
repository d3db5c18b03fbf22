// Package examples gives the binary those of these files that it installs.
package examples

import _ "embed"

// Unit is postern.service, for systemd.
//
//go:embed postern.service
var Unit string
