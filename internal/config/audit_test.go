package config

import (
	"strings"
	"testing"
	"time"
)

func TestAudit(t *testing.T) {
	expect(t, "the default", mustLoad(t, oneUpstream).Audit, Audit{})
	expect(t, "audit", mustLoad(t, oneUpstream+"audit: {max_size: 5GiB, max_age: 90d, stdout: true}").Audit,
		Audit{5 << 30, Age(90 * 24 * time.Hour), true})
	expect(t, "hours", mustLoad(t, oneUpstream+"audit: {max_age: 36h}").Audit.MaxAge, Age(36*time.Hour))
	for _, entry := range []string{"max_size: 500", "max_size: 1,5GB", "max_age: 6m", "max_age: 90", "max_age: -3d", "max_age: 999999d"} {
		key, _, _ := strings.Cut(entry, ":")
		if _, err := load(oneUpstream + "audit:\n  " + entry); err == nil || !strings.Contains(err.Error(), "4: audit."+key+": expected") {
			t.Errorf("%s: %v", entry, err)
		}
	}
}
