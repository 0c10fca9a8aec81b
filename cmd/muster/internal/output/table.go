package output

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/actors/cell"
	"github.com/muster/muster/actors/client"
)

// A table has the column task, then the input's columns, and then these.
var resultColumns = []string{"state", "exit_code", "seconds", "peak_memory", "error", "output"}

// ownColumns are resultColumns, with one more for a job whose tasks can be up to date.
func ownColumns(table *client.Table) []string {
	if table.Skips {
		return slices.Insert(slices.Clone(resultColumns), 1, "skipped")
	}
	return resultColumns
}

// inputColumns names the columns of a table's input. muster's own names never change, so it is
// the input's that give way. Names differ by more than case, which many readers of tables ignore.
func inputColumns(table *client.Table) []string {
	if table.Function {
		return []string{"input"}
	}
	if table.Steps {
		return []string{"id", "stage", "command"}
	}
	own := append([]string{"task", "args_base64", "output_base64"}, ownColumns(table)...)
	taken, repeats := map[string]bool{}, map[string]int{}
	names := make([]string, len(table.Columns))
	for i, header := range table.Columns {
		name := cmp.Or(strings.ToValidUTF8(strings.TrimSpace(header), "\ufffd"), "arg"+strconv.Itoa(i+1))
		key := strings.ToLower(name)
		if slices.Contains(own, key) {
			name = "input_" + name
		}
		for names[i] = name; taken[strings.ToLower(names[i])]; {
			repeats[key]++
			names[i] = name + "_" + strconv.Itoa(repeats[key]+1)
		}
		taken[strings.ToLower(names[i])] = true
	}
	return names
}

// inputValues has a row's value for each of the inputColumns of a command, unless the row is short of some.
func inputValues(table *client.Table, row *client.Row) []string {
	if table.Steps {
		return []string{row.ID, row.Stage, strings.Join(row.Args, " ")} // a Python call has no command
	}
	return row.Args
}

// measures are a row's exit code, seconds and peak memory. One that is not known is the text none.
func measures(table *client.Table, row *client.Row, none string) [3]string {
	values := [3]string{none, none, none}
	if !row.HasResult || row.State != client.Succeeded && row.State != client.Failed { // a redo keeps only the old output
		return values
	}
	if !table.Function {
		values[0] = strconv.Itoa(row.ExitCode)
	}
	values[1] = strconv.FormatFloat(row.Duration.Seconds(), 'f', 6, 64)
	if row.PeakMemory > 0 {
		values[2] = strconv.FormatUint(row.PeakMemory, 10)
	}
	return values
}

// functionValues are a function's argument and result as JSON. The result is nil if there is none.
func functionValues(ctx context.Context, row *client.Row) (input, output []byte, err error) {
	if input, err = row.Input.JSON(ctx); err == nil && row.Output.Len() > 0 {
		output, err = row.Output.JSON(ctx)
	}
	return input, output, err
}

// writeRows calls write for each row, and then writes the table's end unless something has failed.
func writeRows(ctx context.Context, w *bufio.Writer, table *client.Table, end string, write func(*client.Row) error) error {
	for row, err := range table.Rows(ctx) {
		if err == nil {
			if err = write(&row); err != nil {
				err = fmt.Errorf("task %d: %w", row.Task, err)
			}
		}
		if err != nil {
			return cmp.Or(writeError(w.Flush()), err)
		}
	}
	_, _ = w.WriteString(end) // Flush repeats the error
	return writeError(w.Flush())
}

const tableBuffer = 64 << 10

// WriteCSV writes a table whose cells stay text in a spreadsheet.
func WriteCSV(ctx context.Context, to io.Writer, table *client.Table) error {
	w := bufio.NewWriterSize(to, tableBuffer)
	cells := cell.NewWriter(w)
	add := func(texts ...string) {
		for _, text := range texts {
			_ = cells.Cell(text, ',') // the end of the row repeats the error
		}
	}
	header := slices.Concat([]string{"task"}, inputColumns(table), ownColumns(table))
	add(header[:len(header)-1]...)
	_ = cells.Cell(header[len(header)-1], '\n')
	return writeRows(ctx, w, table, "", func(row *client.Row) error {
		var output source = chomped{row.Output}
		add(strconv.FormatUint(row.Task, 10))
		if table.Function {
			input, value, err := functionValues(ctx, row)
			if err != nil {
				return err
			}
			add(string(input))
			output = literal(value)
		}
		add(inputValues(table, row)...)
		for range len(table.Columns) - len(row.Args) {
			add("")
		}
		m := measures(table, row, "")
		add(row.State)
		if table.Skips {
			add(strconv.FormatBool(row.Skipped))
		}
		add(m[0], m[1], m[2], row.Failure)
		if err := output.CopyTo(ctx, cells); err != nil {
			return err
		}
		return cells.End('\n')
	})
}

// WriteJSON writes a table as an array with an object on each line. What a row lacks is null.
func WriteJSON(ctx context.Context, to io.Writer, table *client.Table) error {
	w := bufio.NewWriterSize(to, tableBuffer) // it repeats an error, so the last write of each row tells
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encode := func(value any) []byte {
		text.Reset()
		_ = encoder.Encode(value) // it is only given strings and bytes
		return bytes.TrimSuffix(text.Bytes(), []byte("\n"))
	}
	var keys []string
	for _, name := range inputColumns(table) {
		keys = append(keys, ","+string(encode(name))+":")
	}
	null, separator := []byte("null"), ""
	member := func(key string, value []byte) {
		if value == nil {
			value = null
		}
		_, _ = w.WriteString(key)
		_, _ = w.Write(value)
	}
	_ = w.WriteByte('[')
	return writeRows(ctx, w, table, "\n]\n", func(row *client.Row) (err error) {
		var input, value, failure []byte
		if table.Function {
			if input, value, err = functionValues(ctx, row); err != nil {
				return err
			}
		}
		fmt.Fprintf(w, "%s\n{\"task\":%d", separator, row.Task)
		separator = ","
		values := inputValues(table, row)
		for i, key := range keys {
			if i < len(values) {
				member(key, encode(values[i]))
			} else {
				member(key, input)
			}
		}
		if args := bytesIfInvalid(row.Args); args != nil {
			member(`,"args_base64":`, encode(args))
		}
		m := measures(table, row, "null")
		fmt.Fprintf(w, `,"state":%q`, row.State)
		if table.Skips {
			fmt.Fprintf(w, `,"skipped":%t`, row.Skipped)
		}
		fmt.Fprintf(w, `,"exit_code":%s,"seconds":%s,"peak_memory":%s`, m[0], m[1], m[2])
		if row.Failure != "" {
			failure = encode(row.Failure)
		}
		member(`,"error":`, failure)
		if table.Function || !row.HasResult {
			member(`,"output":`, value)
		} else if err := writeField(ctx, w, "output", chomped{row.Output}); err != nil {
			return err
		}
		return w.WriteByte('}')
	})
}

// literal is a source in memory.
type literal []byte

func (l literal) CopyTo(_ context.Context, w io.Writer) error {
	_, err := w.Write(l)
	return err
}

// chomped is an output without its last line end, so that `echo 42` gives the cell 42.
type chomped struct{ client.Output }

func (c chomped) CopyTo(ctx context.Context, w io.Writer) error {
	body := &holdingWriter{to: w, pass: max(0, c.Len()-int64(len("\r\n")))}
	if err := c.Output.CopyTo(ctx, body); err != nil {
		return err
	}
	last, found := bytes.CutSuffix(body.held, []byte("\n"))
	if found {
		last = bytes.TrimSuffix(last, []byte("\r"))
	}
	_, err := w.Write(last)
	return err
}

// holdingWriter passes on so many bytes, and holds the rest.
type holdingWriter struct {
	to   io.Writer
	pass int64
	held []byte
}

func (h *holdingWriter) Write(piece []byte) (int, error) {
	n := min(h.pass, int64(len(piece)))
	h.pass, h.held = h.pass-n, append(h.held, piece[n:]...)
	if n == 0 {
		return len(piece), nil
	}
	_, err := h.to.Write(piece[:n])
	return len(piece), err
}
