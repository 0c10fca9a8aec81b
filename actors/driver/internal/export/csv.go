package export

import (
	"bufio"
	"context"
	"encoding/csv"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/actors/cell"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/web/digest"
	"github.com/muster/muster/messages"
)

const microsecondTime = "2006-01-02T15:04:05.000000Z"

func writeCSV(ctx context.Context, w *bufio.Writer, job *store.Job) error {
	table := csv.NewWriter(w)
	defer table.Flush()
	header := []string{
		"task", "attempt", "outcome", "final", "copy", "host", "executor", "locality", "started", "seconds", "exit_code", "peak_memory", "cause", "args",
	}
	skips := job.Spec().CanSkip()
	if skips {
		header = append(header, "skipped")
	}
	_ = table.Write(header)
	return eachAttempt(ctx, job, func(a *attempt) error {
		o, cause := &a.Outcome, ""
		if o.Cause != messages.Succeeded {
			cause = o.Describe()
		}
		row := []string{
			strconv.FormatUint(a.Index+1, 10), strconv.Itoa(int(a.Attempt)), digest.OutcomeOf(o.Cause).String(),
			strconv.FormatBool(!a.Superseded), strconv.FormatBool(a.Speculative), cell.OneLine(a.Host), cell.OneLine(a.Executor), a.Locality,
			time.Unix(0, a.start).UTC().Format(microsecondTime), strconv.FormatFloat(o.Duration.Seconds(), 'f', 6, 64),
			strconv.Itoa(int(o.ExitCode)), strconv.FormatUint(o.PeakMemory, 10), cell.OneLine(cause), cell.OneLine(strings.Join(a.args, " ")),
		}
		if skips {
			row = append(row, strconv.FormatBool(o.Skipped))
		}
		return table.Write(row)
	})
}
