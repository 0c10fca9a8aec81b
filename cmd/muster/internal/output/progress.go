package output

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/shell"
	"github.com/muster/muster/scheduler"
)

const (
	// firstDraw keeps a short run free of a bar.
	firstDraw   = 400 * time.Millisecond
	redrawEvery = 200 * time.Millisecond
	logEvery    = 2 * time.Second
	// stallAfter is how long nothing moves before the bar says why.
	stallAfter = 2 * time.Second
	barCells   = 20
)

// WatchedJob is what a progress bar asks of a job.
type WatchedJob interface {
	Status(context.Context) (client.JobStatus, error)
	Why(context.Context) ([]client.WaitReason, error)
}

// ShowProgress keeps a job's progress on the screen until stop is called. With keep, the last state stays.
// If the number of tasks is known before they are all submitted, expected gives it.
func ShowProgress(ctx context.Context, screen *Screen, job WatchedJob, expected uint64, keep bool) (stop func()) {
	m := &meter{job: job, expected: expected, began: time.Now(), moved: time.Now()}
	watching, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		m.watch(watching, screen)
	}()
	return func() {
		cancel()
		<-done
		screen.Erase()
		if keep {
			last := m.read(ctx, time.Now())
			// Skipped tasks take no time, so they are no part of the rate.
			last.note, last.left, last.rate = "", 0, float64(last.done-min(last.skipped, last.done))/time.Since(m.began).Seconds()
			screen.EndLine()
			_, _ = io.WriteString(screen.Stderr(), last.render(0, screen.Colored())+"\n")
		}
	}
}

// meter follows a job over time.
type meter struct {
	job      WatchedJob
	expected uint64
	began    time.Time
	status   client.JobStatus
	moved    time.Time
}

func (m *meter) watch(ctx context.Context, screen *Screen) {
	every := redrawEvery
	if screen.terminal == nil {
		every = logEvery
	}
	var last progress
	for timer := time.NewTimer(firstDraw); ; timer.Reset(every) {
		select {
		case <-ctx.Done():
			return
		case now := <-timer.C:
			p := m.read(ctx, now)
			counts := p
			counts.rate, counts.left, counts.guessed = 0, 0, false
			if ctx.Err() == nil && (screen.terminal != nil || counts != last) {
				screen.draw(func(width int) string { return p.render(width, screen.Colored()) })
			}
			last = counts
		}
	}
}

func (m *meter) read(ctx context.Context, now time.Time) progress {
	ctx, cancel := context.WithTimeout(ctx, stallAfter)
	defer cancel()
	s, err := m.job.Status(ctx)
	if err != nil {
		s = m.status
	}
	p := progress{done: s.Succeeded + s.Failed, total: max(s.Tasks, m.expected), running: s.Running, failed: s.Failed, sealed: s.Sealed || m.expected > 0}
	if s.Ended == nil { // tasks that were cancelled while the job goes on will never be done
		p.total -= s.Cancelled
	}
	p.skipped = s.Skipped
	if s.Retrying != nil {
		p.retrying = s.Retrying.Tasks
	}
	if p.done != m.status.Succeeded+m.status.Failed || s.Running != m.status.Running {
		m.moved = now
	}
	m.status = s
	p.rate, p.left, p.guessed = s.TasksPerSecond, m.secondsLeft(), s.Guessed
	switch {
	case err != nil:
		p.note, p.rate, p.left = "the driver does not answer", 0, 0
	case now.Sub(m.moved) >= stallAfter:
		p.note = m.explain(ctx)
	}
	return p
}

// secondsLeft is the driver's estimate. The driver knows only the tasks that it has been sent, so
// those that are expected and still to come are added at the job's present rate.
func (m *meter) secondsLeft() float64 {
	s := &m.status
	if s.Sealed || m.expected == 0 || s.BacklogSeconds == 0 || s.TasksPerSecond == 0 {
		return s.SecondsLeft
	}
	return s.BacklogSeconds + float64(m.expected-min(s.Tasks, m.expected))/s.TasksPerSecond
}

func (m *meter) explain(ctx context.Context) string {
	if m.status.Waiting == 0 {
		if m.status.Running == 0 && !m.status.Sealed {
			return "waiting for input"
		} else if m.status.Straggling {
			return "a task runs late"
		}
		return ""
	}
	reasons, err := m.job.Why(ctx)
	if err != nil || len(reasons) == 0 {
		return ""
	}
	// The usual state of a healthy job gets few words, which leaves room for the bar.
	if rule := scheduler.Rule(reasons[0].Rule); m.status.Running > 0 && !m.status.Stalled && (rule == scheduler.RuleBusy || rule == scheduler.RuleMaxRunning) {
		return "all slots are busy"
	}
	return shell.Printable(reasons[0].Text)
}

// progress is what the bar shows.
type progress struct {
	done, total, running, failed uint64
	retrying, skipped            uint64
	sealed, guessed              bool
	rate                         float64 // tasks a second
	left                         float64 // seconds
	note                         string  // why nothing moves
}

// render fits the progress into a width, of which 0 means any. The counts and the note go before the bar.
func (p progress) render(width int, colored bool) string {
	type piece struct {
		text   string
		colour colour
	}
	total := fmt.Sprint(p.total)
	if !p.sealed {
		total += "+"
	}
	pieces := []piece{{fmt.Sprintf("%d/%s done, %d running, ", p.done, total, p.running), ""}, {fmt.Sprintf("%d failed", p.failed), ""}}
	if p.failed > 0 {
		pieces[1].colour = red
	}
	if p.skipped > 0 {
		pieces = append(pieces, piece{fmt.Sprintf(", %d up to date", p.skipped), ""})
	}
	if p.retrying > 0 {
		pieces = append(pieces, piece{fmt.Sprintf(", %d retrying", p.retrying), yellow})
	}
	if p.note == "" || p.running > 0 {
		pieces = append(pieces, piece{p.pace(), ""})
	}
	if p.note != "" {
		pieces = append(pieces, piece{" - " + p.note, yellow})
	}
	room := width
	for _, piece := range pieces {
		room -= runewidth.StringWidth(piece.text)
	}
	if cells := min(barCells, room-len("[] ")); cells >= 5 && p.sealed && p.total > 0 {
		full := int(float64(cells) * float64(p.done) / float64(p.total))
		pieces = append([]piece{{"[", ""}, {strings.Repeat("=", full), green}, {strings.Repeat(" ", cells-full) + "] ", ""}}, pieces...)
	}

	var line strings.Builder
	room = width
	for _, piece := range pieces {
		if width > 0 {
			piece.text = runewidth.Truncate(piece.text, room, "..."[:min(room, 3)])
			room -= runewidth.StringWidth(piece.text)
		}
		line.WriteString(piece.colour.paint(piece.text, colored))
	}
	return line.String()
}

func (p progress) pace() string {
	var text string
	switch {
	case p.rate == 0:
	case p.rate >= 10:
		text = fmt.Sprintf(", %.0f/s", p.rate)
	case p.rate >= 1:
		text = fmt.Sprintf(", %.1f/s", p.rate)
	case p.rate >= 0.1:
		text = fmt.Sprintf(", %.2f/s", p.rate)
	default:
		text = fmt.Sprintf(", %.1f/h", p.rate*3600)
	}
	if p.left > 0 {
		text += fmt.Sprintf(", %s left", TimeLeft(p.left, p.guessed))
	}
	return text
}

// TimeLeft words an estimate, no more exactly than it can be known.
func TimeLeft(left float64, guessed bool) string {
	span := time.Duration(min(left, 1e9) * float64(time.Second))
	text := max(span.Round(time.Second), time.Second).String()
	if span >= 10*time.Minute {
		text = strings.TrimSuffix(span.Round(time.Minute).String(), "0s")
	}
	if guessed {
		return "~" + text
	}
	return text
}
