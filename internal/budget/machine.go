package budget

import (
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
)

// assumedMemory stands in on a system without /proc.
const assumedMemory = 4 << 30

// Default is a quarter of the machine's memory, or of what this process's cgroup may use if that is less.
func Default() int64 { return available(os.DirFS("/")) / 4 }

// available reads https://docs.kernel.org/admin-guide/cgroup-v2.html#memory-interface-files and its older form.
func available(root fs.FS) int64 {
	read := func(name string) string {
		text, _ := fs.ReadFile(root, name) // a file that is missing sets no limit
		return string(text)
	}
	least := int64(assumedMemory)
	_, total, _ := strings.Cut(read("proc/meminfo"), "MemTotal:")
	total, _, _ = strings.Cut(total, "kB")
	if kibibytes, err := strconv.ParseInt(strings.TrimSpace(total), 10, 64); err == nil {
		least = kibibytes << 10
	}
	for line := range strings.Lines(read("proc/self/cgroup")) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		mount, file := "sys/fs/cgroup", "memory.max"
		if strings.Contains(controllers, "memory") {
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		} else if controllers != "" {
			continue
		}
		// A limit may be set on any group above this one.
		for dir := path.Join(mount, group); strings.HasPrefix(dir, mount); dir = path.Dir(dir) {
			if limit, err := strconv.ParseInt(strings.TrimSpace(read(path.Join(dir, file))), 10, 64); err == nil {
				least = min(least, limit)
			}
		}
	}
	return least
}
