package client

// discardStep is how much output is worth a call to free it, and discardMargin how much stays for a failure's summary.
const discardStep, discardMargin = 256 << 10, 64 << 10

// Discard says that the first so many bytes of this stream of the attempt will not be read from its result,
// where they may then be zeros. A local job frees their room at once, so that a task whose output is
// printed as it comes needs next to no temporary space. On a cluster it does nothing.
func (o LiveOutput) Discard(bytes int64) {
	if o.attempt == nil || o.attempt.reader == nil {
		return
	}
	discarded := &o.attempt.discarded[0]
	if o.Stderr {
		discarded = &o.attempt.discarded[1]
	}
	if bytes -= discardMargin; bytes >= *discarded+discardStep {
		*discarded = bytes
		o.attempt.reader.Discard(o.attempt.id, o.Stderr, bytes)
	}
}

// whileBusy runs a reader's own code. Meanwhile the tasks of a local job wait for room rather than fail.
func (r *resultReader) whileBusy(run func()) {
	if reader := r.job.client.reader; reader != nil {
		reader.Busy.Add(1)
		defer reader.Busy.Add(-1)
	}
	run()
}
