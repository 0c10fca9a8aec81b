package digest

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const (
	// LanesPerPage is how many executors one timeline shows.
	LanesPerPage = 32
	// maxBars is how many attempts a timeline shows one by one, and maxMarks how many it marks on top of load.
	maxBars  = 4000
	maxMarks = 500
)

// The orders of a timeline's lanes.
const (
	ByHost     = "host"
	ByFailures = "failures"
	BySlowness = "slowness"
)

// View selects a part of the timeline.
type View struct {
	// From and To count from the job's submission. Unless To is the later, all is shown.
	From, To time.Duration
	// Match is as for Matches, and Host is a host's whole name.
	Match, Host, Order string
	Offset             int
}

// Timeline is attempts by executor. Its times are seconds since the job's submission.
type Timeline struct {
	First float64 `json:"first"`
	Last  float64 `json:"last"`
	From  float64 `json:"from"`
	To    float64 `json:"to"`
	// Dense says that lanes have their load, and as bars only failures, retries, copies, stragglers and the critical path.
	Dense bool `json:"dense"`
	// Total counts the lanes that match, on all pages.
	Total   int    `json:"total"`
	PerPage int    `json:"per_page"`
	Lanes   []Lane `json:"lanes"`
}

// Lane is one executor in a timeline.
type Lane struct {
	Executor  string               `json:"executor"`
	Host      string               `json:"host"`
	Tracks    int32                `json:"tracks"`
	Succeeded uint64               `json:"succeeded"`
	Failed    uint64               `json:"failed"`
	Lost      uint64               `json:"lost"`
	Mean      float64              `json:"mean_seconds"`
	Bars      []Bar                `json:"bars"`
	Load      map[string][]float32 `json:"load,omitempty"`
}

// Bar is one attempt in a timeline.
type Bar struct {
	Task      uint64  `json:"task"`
	Attempt   int32   `json:"attempt"`
	Track     int32   `json:"track"`
	Start     float64 `json:"start"`
	Seconds   float64 `json:"seconds"`
	Outcome   string  `json:"outcome"`
	Locality  string  `json:"locality"`
	Copy      bool    `json:"copy,omitempty"`
	Stage     string  `json:"stage,omitempty"`
	Straggler bool    `json:"straggler,omitempty"`
	// Critical says that its task is on the critical path.
	Critical bool `json:"critical,omitempty"`
}

func (d *Digest) bar(s *span) Bar {
	b := Bar{
		Task: s.index + 1, Attempt: s.attempt, Track: s.track, Start: seconds(s.start), Seconds: s.length().Seconds(),
		Outcome: s.outcome.String(), Locality: s.nearness.String(), Copy: s.copy, Straggler: d.straggles(s),
	}
	if stage := d.stageAt(s.index); stage != nil {
		b.Stage = stage.name
	}
	return b
}

func (l *lane) mean() time.Duration { return l.busy / time.Duration(max(l.counts[Succeeded], 1)) }

func (l *lane) failures() uint64 { return l.counts[Failed] + l.counts[Lost] }

// Timeline draws a view, with the attempts that run now.
func (d *Digest) Timeline(view View, running []Live, now time.Time) Timeline {
	live := d.liveSpans(running, now)
	first, last := d.first, d.last
	for i := range live {
		if i == 0 && d.attempts == 0 {
			first, last = live[i].start, live[i].end
		}
		first, last = min(first, live[i].start), max(last, live[i].end)
	}
	from, to := first, max(last, first+int64(time.Millisecond))
	if view.To > view.From {
		from, to = int64(view.From), int64(view.To)
	}
	matching := d.lanesFor(view)
	page := matching[min(view.Offset, len(matching)):min(view.Offset+LanesPerPage, len(matching))]
	t := Timeline{
		First: seconds(first), Last: seconds(last), From: seconds(from), To: seconds(to),
		Total: len(matching), PerPage: LanesPerPage, Lanes: make([]Lane, len(page)),
	}
	shown := make([]*Lane, len(d.lanes))
	for i, at := range page {
		l := d.lanes[at]
		t.Lanes[i] = Lane{
			Executor: l.executor, Host: l.host, Tracks: int32(max(l.tracks.Len(), 1)), Bars: []Bar{},
			Succeeded: l.counts[Succeeded], Failed: l.counts[Failed], Lost: l.counts[Lost], Mean: l.mean().Seconds(),
		}
		shown[at] = &t.Lanes[i]
	}
	inView := func(s *span) bool { return shown[s.lane] != nil && s.end >= from && s.start <= to }
	var visible []*span
	for _, spans := range [][]span{d.kept, live} {
		for i := range spans {
			if s := &spans[i]; inView(s) {
				visible = append(visible, s)
				shown[s.lane].Tracks = max(shown[s.lane].Tracks, s.track+1)
			}
		}
	}
	critical := d.criticalPath(live)
	if t.Dense = d.grid != nil || len(visible) > maxBars; t.Dense {
		g := d.loadGrid(from, to, page, visible)
		for _, at := range page {
			shown[at].Load = g.load(at)
		}
		visible = thin(slices.DeleteFunc(visible, func(s *span) bool { return !s.notable() }))
		visible = d.withStragglers(visible, live, inView)
		for i := range min(len(critical.tasks), maxMarks) {
			if s := critical.span(d, i*len(critical.tasks)/min(len(critical.tasks), maxMarks)); inView(&s) {
				visible = append(visible, &s)
			}
		}
	}
	for _, s := range visible {
		bar := d.bar(s)
		bar.Critical = critical.has(s.index)
		shown[s.lane].Bars = append(shown[s.lane].Bars, bar)
	}
	return t
}

func (d *Digest) loadGrid(from, to int64, lanes []uint16, visible []*span) *grid {
	g := newGrid(from, to)
	for _, s := range visible {
		if d.grid == nil || s.outcome == Running {
			g.add(s)
		}
	}
	if d.grid != nil {
		for _, at := range lanes {
			g.resample(d.grid, at)
		}
	}
	return g
}

// withStragglers adds the longest attempts to the marks of a dense timeline.
func (d *Digest) withStragglers(marks []*span, live []span, inView func(*span) bool) []*span {
	slowest := slices.Clone(d.slowest)
	for i := range live {
		slowest = d.withSlow(slowest, &live[i], nil)
	}
	for i := range slowest {
		if s := &slowest[i].span; d.straggles(s) && inView(s) && !s.notable() {
			marks = append(marks, s)
		}
	}
	return marks
}

// thin picks evenly among too many marks.
func thin(marks []*span) []*span {
	if len(marks) <= maxMarks {
		return marks
	}
	picked := make([]*span, maxMarks)
	for i := range picked {
		picked[i] = marks[i*len(marks)/maxMarks]
	}
	return picked
}

func (d *Digest) lanesFor(view View) (matching []uint16) {
	for at, l := range d.lanes {
		if Matches(view.Match, l.executor, l.host) && (view.Host == "" || view.Host == l.host) {
			matching = append(matching, uint16(at))
		}
	}
	slices.SortFunc(matching, func(i, j uint16) (order int) {
		a, b := d.lanes[i], d.lanes[j]
		switch view.Order {
		case ByFailures:
			order = cmp.Compare(b.failures(), a.failures())
		case BySlowness:
			order = cmp.Compare(b.mean(), a.mean())
		}
		return cmp.Or(order, cmp.Compare(a.host, b.host), cmp.Compare(i, j))
	})
	return matching
}

// Matches reports whether any of an executor's names contains a text, in whatever letter case. Its id
// ends in random digits, which any short text might match, so the text must be that ending or the whole id.
func Matches(text, id string, names ...string) bool {
	text, id = strings.ToLower(strings.TrimSpace(text)), strings.ToLower(id)
	return text == id || text == id[strings.LastIndex(id, "-")+1:] ||
		slices.ContainsFunc(names, func(name string) bool { return strings.Contains(strings.ToLower(name), text) })
}
