package console

import (
	"math"
	"slices"
	"time"
)

// span is a stretch of time that the chart can show.
type span struct {
	Name, Title string
	bars        int
	barMinutes  int64
}

var spans = []span{{"30m", "30 min", 30, 1}, {"6h", "6 hours", 36, 10}, {"24h", "24 hours", 48, 30}}

// chart is bars in a box that is one unit wide for each, and 100 high.
type chart struct {
	span
	Total     counts
	Bars      []bar
	Top, Half int      // of the scale
	Times     []string // evenly spaced
}

type bar struct {
	counts
	Time                                string
	CallsY, HeldY, RefusedY, FailedY, X float64 // each part reaches from its Y to the bottom
}

// first is the Unix minute at which the span starts.
func (s span) first(now time.Time) int64 {
	return (now.Unix()/60/s.barMinutes - int64(s.bars) + 1) * s.barMinutes
}

// chooseSpan takes the one of that name, or else the shortest that leaves out no call.
func chooseSpan(name string, counted minutes, now time.Time) span {
	if i := slices.IndexFunc(spans, func(s span) bool { return s.Name == name }); i >= 0 {
		return spans[i]
	}
	i := 0
	for minute, c := range counted {
		for c.Calls > 0 && minute < spans[i].first(now) && i < len(spans)-1 {
			i++
		}
	}
	return spans[i]
}

// drawChart labels the times in the zone of now.
func drawChart(s span, counted minutes, now time.Time) chart {
	c := chart{span: s, Bars: make([]bar, s.bars)}
	first, highest := s.first(now), 0
	for i := range c.Bars {
		b, start := &c.Bars[i], first+int64(i)*s.barMinutes
		for minute := range s.barMinutes {
			b.add(counted[start+minute])
		}
		b.Time = time.Unix(start*60, 0).In(now.Location()).Format("15:04")
		c.Total.add(b.counts)
		highest = max(highest, b.Calls)
		if i%(s.bars/3) == 0 {
			c.Times = append(c.Times, b.Time)
		}
	}
	c.Top = roundScale(highest)
	c.Half = c.Top / 2
	// above is the top of a part with n calls that stands on base.
	above := func(base float64, n int) float64 {
		if n == 0 {
			return base
		}
		// One refusal among thousands of calls still has to show.
		return math.Round(10*base-max(15, 1000*float64(n)/float64(c.Top))) / 10
	}
	for i := range c.Bars {
		b := &c.Bars[i]
		b.X, b.FailedY = float64(i)+.15, above(100, b.Failed)
		b.RefusedY = above(b.FailedY, b.Refused)
		b.HeldY = above(b.RefusedY, b.Held)
		b.CallsY = min(b.HeldY, above(100, b.Calls))
	}
	return c
}

// roundScale is the first round, even number that is at least n.
func roundScale(n int) int {
	for unit := 1; ; unit *= 10 {
		for _, step := range []int{4, 6, 8, 10, 20, 30} {
			if step*unit >= n {
				return step * unit
			}
		}
	}
}
