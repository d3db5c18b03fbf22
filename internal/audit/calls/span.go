package calls

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Span is a stretch of time that includes Since, and not Before. Zero is no bound.
type Span struct{ Since, Before time.Time }

// ParseSpan reads two bounds in the zone of now. Each is empty, a day, a time, or an age such as 24h. Both days are included.
func ParseSpan(since, until string, now time.Time) (s Span, err error) {
	if s.Since, _, err = parseBound(since, now); err != nil {
		return s, fmt.Errorf("since %w", err)
	}
	if _, s.Before, err = parseBound(until, now); err != nil {
		return s, fmt.Errorf("until %w", err)
	}
	if !s.Before.IsZero() && !s.Since.Before(s.Before) {
		return s, errors.New("since must be earlier than until")
	}
	return s, nil
}

// parseBound returns the start and the end of a day, or one moment twice.
func parseBound(text string, now time.Time) (start, end time.Time, err error) {
	day, isDay := now, true
	switch lower := strings.ToLower(text); lower {
	case "":
		return start, end, nil
	case "today":
	case "yesterday":
		day = startOf(now, -1, time.UTC)
	default:
		day, err = time.Parse(time.DateOnly, text)
		isDay = err == nil
	}
	if isDay {
		return startOf(day, 0, now.Location()), startOf(day, 1, now.Location()), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return at, at, nil
		}
	}
	age, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		age = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || age < 0 {
		return start, end, errors.New("must be a day (2026-01-31, today, yesterday), a time (2026-01-31T09:00) or an age (24h, 7d)")
	}
	return now.Add(-age), now.Add(-age), nil
}

// startOf is the first moment of a day, or of one some days later.
func startOf(day time.Time, later int, zone *time.Location) time.Time {
	start := time.Date(day.Year(), day.Month(), day.Day()+later, 0, 0, 0, 0, zone)
	if start.Hour() > 12 { // the clocks skipped midnight
		_, start = start.ZoneBounds()
	}
	return start
}

// Words says the span in a zone, such as "on 30 Jan 2026 (UTC)". It is empty for no bounds.
func (s Span) Words(zone *time.Location) string {
	const day, moment = "2 Jan 2006", "2 Jan 2006, 15:04:05"
	since, before := s.Since.In(zone), s.Before.In(zone)
	from, to := since.Format(moment), before.Format(moment)
	if since.Equal(startOf(since, 0, zone)) {
		from = since.Format(day)
	}
	if before.Equal(startOf(before, 0, zone)) {
		to = before.Add(-time.Second).Format(day)
	}
	switch {
	case s == Span{}:
		return ""
	case s.Before.IsZero():
		return "since " + from + since.Format(" (MST)")
	case s.Since.IsZero():
		return "until " + to + before.Format(" (MST)")
	case from == to:
		return "on " + from + since.Format(" (MST)")
	}
	return "from " + from + " to " + to + before.Format(" (MST)")
}
