package work

import (
	"context"
	"io"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/executor/internal/worker"
	"github.com/muster/muster/messages"
)

// printed is the standard output and error of one Python call.
type printed struct {
	job     *Job
	attempt *Attempt
	streams [2]runner.Output
	// live is set while the live feed has the streams, which it gets only once there is something to send.
	live bool
}

type printedStream struct {
	*printed
	to *runner.Output
}

func (p *printed) output() worker.Output {
	return worker.Output{printedStream{p, &p.streams[0]}, printedStream{p, &p.streams[1]}}
}

func (s printedStream) Write(b []byte) (int, error) {
	if limit := s.job.outputLimit; limit > 0 && uint64(s.streams[0].Size()+s.streams[1].Size()+int64(len(b))) > limit {
		return 0, errOverLimit
	}
	if !s.live {
		s.live = true
		s.job.env.live.add(s.job, s.attempt, &s.streams[0], &s.streams[1])
	}
	return s.to.Write(b)
}

func (p *printed) leaveFeed() {
	if p.live {
		p.live = false
		p.job.env.live.remove(p.attempt)
	}
}

// deliver puts the streams into an outcome, with a traceback, if there is one, at the end of stderr.
func (p *printed) deliver(ctx context.Context, traceback string, outcome *messages.Outcome) (err error) {
	j, a, stdout, stderr := p.job, p.attempt, &p.streams[0], &p.streams[1]
	if p.leaveFeed(); traceback != "" {
		if _, err := io.WriteString(stderr, traceback); err != nil {
			return err
		}
		outcome.Traceback = uint32(len(traceback))
	}
	if outcome.Cause != messages.Succeeded {
		outcome.StderrEnd = endOfLong(stderr)
	}
	if outcome.Stdout, err = j.deliverStream(ctx, blobName(a, stdoutPart), stdout, stdout, a.owner.Delivering); err == nil {
		outcome.Stderr, err = j.deliverStream(ctx, blobName(a, stderrPart), stderr, stderr, a.owner.Delivering)
	}
	return err
}

// deliverTails is deliver for a call that was stopped, which must not wait for an upload.
func (p *printed) deliverTails(outcome *messages.Outcome) {
	outcome.Stdout, outcome.Stderr = tail(&p.streams[0], p.streams[0].Size()), tail(&p.streams[1], p.streams[1].Size())
}

func (p *printed) close() {
	p.leaveFeed()
	p.streams[0].Close()
	p.streams[1].Close()
}
