package export

import (
	"bufio"
	"context"
	"encoding/csv"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/web/digest"
	"github.com/muster/muster/messages"
)

const microsecondTime = "2006-01-02T15:04:05.000000Z"

func writeCSV(ctx context.Context, w *bufio.Writer, job *store.Job) error {
	table := csv.NewWriter(w)
	defer table.Flush()
	_ = table.Write([]string{
		"task", "attempt", "outcome", "final", "copy", "host", "executor", "locality", "started", "seconds", "exit_code", "peak_memory", "cause", "args",
	})
	return eachAttempt(ctx, job, func(a *attempt) error {
		o, cause := &a.Outcome, ""
		if o.Cause != messages.Succeeded {
			cause = o.Describe()
		}
		return table.Write([]string{
			strconv.FormatUint(a.Index+1, 10), strconv.Itoa(int(a.Attempt)), digest.OutcomeOf(o.Cause).String(),
			strconv.FormatBool(!a.Superseded), strconv.FormatBool(a.Speculative), cell(a.Host), cell(a.Executor), a.Locality,
			time.Unix(0, a.start).UTC().Format(microsecondTime), strconv.FormatFloat(o.Duration.Seconds(), 'f', 6, 64),
			strconv.Itoa(int(o.ExitCode)), strconv.FormatUint(o.PeakMemory, 10), cell(cause), cell(strings.Join(a.args, " ")),
		})
	})
}

// cell makes a user's text inert. It escapes control characters and invalid bytes, and puts an
// apostrophe before what a spreadsheet would take for a formula: at the start, and after a
// semicolon, which is the separator in many locales.
func cell(text string) string {
	var safe strings.Builder
	for atStart := true; text != ""; {
		r, size := utf8.DecodeRuneInString(text)
		if atStart && strings.ContainsRune("=+-@＝＋－＠", r) {
			safe.WriteByte('\'')
		}
		if strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			safe.WriteString(text[:size])
		} else {
			quoted := strconv.Quote(text[:size])
			safe.WriteString(quoted[1 : len(quoted)-1])
		}
		atStart = r == ';' || atStart && (r == '"' || unicode.Is(unicode.Zs, r))
		text = text[size:]
	}
	return safe.String()
}
