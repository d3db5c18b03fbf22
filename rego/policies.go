// Package policies holds the policies that ship with Postern.
//
// Any folder may bring Rego, tests (*_test.rego), default settings
// (settings.json) and a JSON Schema for them (settings.schema.json). Both JSON
// files describe data.settings from its top level. An app's profile is such a
// folder under profiles/. The input schema of each stage is in schemas/.
package policies

import "embed"

// Files is this folder.
//
//go:embed *
var Files embed.FS
