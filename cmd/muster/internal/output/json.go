package output

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/muster/muster/actors/client"
)

// record is a result without its output, which may be too long to hold and is streamed after it.
type record struct {
	Task  uint64   `json:"task"`
	ID    string   `json:"id,omitempty"`
	Stage string   `json:"stage,omitempty"`
	Args  []string `json:"args"`
	// JSON strings hold only UTF-8, so other bytes are given a second time.
	ArgsBase64 [][]byte  `json:"args_base64,omitempty"`
	Succeeded  bool      `json:"succeeded"`
	Skipped    bool      `json:"skipped,omitempty"`
	Exit       int       `json:"exit"`
	Signal     string    `json:"signal,omitempty"`
	Error      string    `json:"error,omitempty"`
	Host       string    `json:"host"`
	Executor   string    `json:"executor"`
	Attempt    int       `json:"attempt"`
	Locality   string    `json:"locality"`
	Started    time.Time `json:"started"`
	Ended      time.Time `json:"ended"`
	Seconds    float64   `json:"seconds"`
	PeakMemory uint64    `json:"peak_memory"`
	CPUSeconds float64   `json:"cpu_seconds,omitempty"`
}

// writeRecord writes one line. value is a function's result as JSON, or nil.
func writeRecord(ctx context.Context, w io.Writer, r *client.Result, value []byte) error {
	head := record{
		Task: r.Number, ID: r.ID, Stage: r.Stage,
		Args: append([]string{}, r.Args...), Succeeded: r.Failure == nil, Skipped: r.Skipped, Exit: r.ExitCode, Signal: r.Signal,
		Host: r.Host, Executor: r.Executor, Attempt: r.Attempt, Locality: r.Locality, PeakMemory: r.PeakMemory,
		Started: r.Started.UTC(), Ended: r.Started.Add(r.Duration).UTC(), Seconds: r.Duration.Seconds(), CPUSeconds: r.CPUTime.Seconds(),
	}
	if r.Failure != nil {
		head.Error = r.Failure.Reason
	}
	head.ArgsBase64 = bytesIfInvalid(r.Args)
	if err := writeInside(w, "{", head); err != nil {
		return err
	}
	if value != nil {
		_, _ = fmt.Fprintf(w, `,"value":%s`, value) // w repeats an error
	}
	if err := writeField(ctx, w, "stdout", r.Stdout); err != nil {
		return err
	}
	if err := writeField(ctx, w, "stderr", r.Stderr); err != nil {
		return err
	}
	_, err := io.WriteString(w, "}\n")
	return err
}

// bytesIfInvalid is nil if all the arguments are UTF-8.
func bytesIfInvalid(args []string) (all [][]byte) {
	if slices.ContainsFunc(args, func(arg string) bool { return !utf8.ValidString(arg) }) {
		for _, arg := range args {
			all = append(all, []byte(arg))
		}
	}
	return all
}

// writeInside writes a prefix, then the JSON of a value without the braces or quotes around it.
func writeInside[T record | string](w io.Writer, prefix string, value T) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "%s%s", prefix, text.Bytes()[1:text.Len()-len("}\n")])
	return err
}

// source is text that can be read more than once, such as a client.Output.
type source interface {
	CopyTo(context.Context, io.Writer) error
}

// writeField relies on w to repeat an error that it has returned once.
func writeField(ctx context.Context, w io.Writer, name string, output source) error {
	_, _ = fmt.Fprintf(w, `,%q:"`, name)
	text := &stringWriter{to: w}
	if err := output.CopyTo(ctx, text); err != nil {
		return err
	}
	_ = text.encode(text.partial)
	if text.invalid {
		_, _ = fmt.Fprintf(w, `","%s_base64":"`, name)
		encoder := base64.NewEncoder(base64.StdEncoding, w)
		if err := output.CopyTo(ctx, encoder); err != nil {
			return err
		}
		_ = encoder.Close()
	}
	_, err := io.WriteString(w, `"`)
	return err
}

// stringWriter writes the inside of a JSON string, piece by piece.
type stringWriter struct {
	to      io.Writer
	partial []byte // the start of a character that the next piece ends
	invalid bool
}

func (s *stringWriter) Write(piece []byte) (int, error) {
	text := slices.Concat(s.partial, piece)
	end := len(text)
	for i := end - 1; i >= max(0, len(text)-utf8.UTFMax); i-- {
		if utf8.RuneStart(text[i]) {
			if !utf8.FullRune(text[i:]) {
				end = i
			}
			break
		}
	}
	s.partial = text[end:]
	return len(piece), s.encode(text[:end])
}

func (s *stringWriter) encode(text []byte) error {
	if len(text) == 0 {
		return nil
	}
	s.invalid = s.invalid || !utf8.Valid(text)
	return writeInside(s.to, "", string(text))
}
