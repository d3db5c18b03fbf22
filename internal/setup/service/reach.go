package service

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Reach is the files and folders that a configuration uses, besides Postern's own.
type Reach struct{ Read, Write []string }

// The unit's ProtectHome and PrivateTmp hide these.
var (
	homes     = []string{"/home", "/root", "/run/user"}
	temporary = []string{"/tmp", "/var/tmp"}
)

func within(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") })
}

// dropIn opens the unit for those paths and no others. It is empty if the unit needs no change.
func (r Reach) dropIn() (string, error) {
	var lines []string
	for _, path := range slices.Concat(r.Read, r.Write) {
		if strings.ContainsFunc(path, unicode.IsControl) {
			return "", fmt.Errorf("systemd cannot take the path %q; rename it", path)
		}
		hidden, written := within(path, slices.Concat(homes, temporary)...), slices.Contains(r.Write, path)
		key := "BindReadOnlyPaths"
		switch {
		case within(path, DataDir), !hidden && !written:
			continue
		case !hidden:
			key = "ReadWritePaths"
		case written:
			key = "BindPaths"
		}
		// The - lets the service start while the path is missing.
		lines = append(lines, key+`="-`+escape.Replace(path)+`"`)
		if within(path, homes...) {
			lines = append(lines, "ProtectHome=tmpfs")
		}
	}
	if len(lines) == 0 {
		return "", nil
	}
	slices.Sort(lines)
	return "# Written by `postern init`: the paths that the upstreams use.\n[Service]\n" + strings.Join(slices.Compact(lines), "\n") + "\n", nil
}

var escape = strings.NewReplacer(`%`, `%%`, `\`, `\\`, `"`, `\"`)
