package store

import (
	"fmt"
	"time"
)

func init() { suite["firings keep the later time, and are bounded"] = firingsKeepTheLaterTime }

func firingsKeepTheLaterTime(s *subject) {
	ctx, later := s.Context(), noon.Add(time.Hour)
	s.ok(s.NoteFirings(ctx, map[string]time.Time{"a": later, "b\x00": noon}))
	s.ok(s.other.NoteFirings(ctx, map[string]time.Time{"a": noon, "b\x00": later, "old": noon}))
	many := map[string]time.Time{}
	for i := range MaxFirings - 2 {
		many[fmt.Sprint(i)] = noon.Add(time.Minute)
	}
	s.ok(s.NoteFirings(ctx, many))
	fired := valueOf(s.Firings(ctx))
	s.equal([]any{len(fired), fired["a"].Equal(later), fired["b\x00"].Equal(later), fired["old"].IsZero()}, []any{MaxFirings, true, true, true})
}
