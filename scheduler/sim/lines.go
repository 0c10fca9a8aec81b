// Package sim runs the scheduling core on virtual time: it replays recorded
// traces, and simulates a cluster under a workload.
package sim

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"time"

	"github.com/muster/muster/scheduler"
)

const (
	maxLineBytes = 256 << 20
	// maxMillis, some 125 years, admits Unix times and leaves room to add to them.
	maxMillis = 4e12
)

// eachLine visits the lines of JSON Lines that are not blank, and puts the
// line's number on an error.
func eachLine(r io.Reader, visit func(line []byte) error) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLineBytes)
	lines.Split(scanLinesOnce())
	number := 0
	for lines.Scan() {
		number++
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			if err := visit(line); err != nil {
				return fmt.Errorf("line %d: %w", number, err)
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d: longer than %d MiB", number+1, maxLineBytes>>20)
	}
	return lines.Err()
}

// scanLinesOnce is bufio.ScanLines, which would search all of a long line again after each short read.
func scanLinesOnce() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

// decode reads one object. It refuses unknown members, which are mostly misspelt ones.
func decode[T any](line []byte) (value T, err error) {
	const shape = "each line must be one whole JSON object"
	if line[0] != '{' {
		return value, errors.New(shape)
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&value)
	var wrongType *json.UnmarshalTypeError
	var syntax *json.SyntaxError
	switch {
	case errors.As(err, &wrongType):
		return value, fmt.Errorf("%q must be %s, not %s", wrongType.Field, kindText(wrongType.Type), wrongType.Value)
	case errors.As(err, &syntax), errors.Is(err, io.ErrUnexpectedEOF):
		return value, fmt.Errorf("%w; %s", err, shape)
	case err != nil:
		return value, errors.New(strings.Replace(err.Error(), "json: unknown field", "unknown member", 1))
	case decoder.InputOffset() < int64(len(line)):
		return value, errors.New("text follows the object; " + shape)
	}
	return value, nil
}

func kindText(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Int, reflect.Int64:
		return "a whole number"
	case reflect.Float64:
		return "a number"
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "an array"
	default:
		return "an object"
	}
}

// millis is a time or a duration as the files give it.
type millis float64

func (ms millis) duration() time.Duration {
	whole := int64(ms) // apart from the fraction, since a float cannot hold a Unix time in nanoseconds
	return time.Duration(whole)*time.Millisecond + time.Duration((ms-millis(whole))*millis(time.Millisecond))
}

func (ms millis) check(member string) error {
	if ms < 0 || ms > maxMillis {
		return fmt.Errorf("%q is %v; give milliseconds from 0 to %v", member, ms, maxMillis)
	}
	return nil
}

// firstError keeps a message to one line, which errors.Join would not.
func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

func atLeast(member string, value, least int) error {
	if value < least {
		return fmt.Errorf("%q is missing or %d; give at least %d", member, value, least)
	}
	return nil
}

func parseMode(text string) (scheduler.SchedulingMode, error) {
	for _, mode := range []scheduler.SchedulingMode{scheduler.FIFO, scheduler.FAIR} {
		if strings.EqualFold(text, mode.String()) {
			return mode, nil
		}
	}
	return 0, fmt.Errorf(`"mode" is %q; give fifo or fair`, text)
}

// poolLine is a pool in a trace or a workload. By default it is FAIR, with weight 1.
type poolLine struct {
	Name        string  `json:"name"`
	Mode        *string `json:"mode"`
	Weight      *int    `json:"weight"`
	MinShare    int     `json:"min_share"`
	MaxShare    int     `json:"max_share"`
	Preemptible bool    `json:"preemptible"`
}

func parsePools(lines []poolLine) (pools []scheduler.PoolConfig, err error) {
	for _, line := range lines {
		pool := scheduler.PoolConfig{Name: line.Name, Weight: orDefault(line.Weight, 1), MinShare: line.MinShare}
		pool.MaxShare, pool.Preemptible = line.MaxShare, line.Preemptible
		if pool.Mode, err = parseMode(orDefault(line.Mode, "fair")); err != nil {
			return nil, fmt.Errorf("pool %q: %w", line.Name, err)
		}
		pools = append(pools, pool)
	}
	return pools, scheduler.New(scheduler.Config{}).SetPools(pools)
}

func orDefault[T any](given *T, otherwise T) T {
	if given == nil {
		return otherwise
	}
	return *given
}
