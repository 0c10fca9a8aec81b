package run

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/input"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// maxSlots is what -j0 means on one machine, and maxJobs the most that -j takes.
const (
	maxSlots = 1024
	maxJobs  = 1_000_000
)

// jobs is the value of -j: percent of the cores, plus offset. The zero value is absent.
type jobs struct {
	percent   float64
	offset    int
	unlimited bool
}

func parseJobs(text string) (jobs, error) {
	number, isPercent := strings.CutSuffix(text, "%")
	value, err := strconv.ParseFloat(number, 64)
	switch {
	case err != nil || !(math.Abs(value) <= maxJobs) || isPercent && value < 0:
		return jobs{}, fmt.Errorf("give a number up to %d, 0 for no limit, a share of the cores such as 200%%, or +N or -N", maxJobs)
	case isPercent:
		return jobs{percent: max(value, math.SmallestNonzeroFloat32)}, nil
	case text[0] == '+' || text[0] == '-':
		return jobs{percent: 100, offset: int(value)}, nil
	default:
		return jobs{offset: int(math.Ceil(value)), unlimited: value == 0}, nil
	}
}

// slots is the number of simultaneous tasks, or 0 if -j sets no limit.
func (j jobs) slots(cores int) int {
	if j.percent == 0 {
		return j.offset
	}
	return min(max(1, int(math.Ceil(float64(cores)*j.percent/100))+j.offset), maxJobs)
}

func parseWhole(text string, least int) (int, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || int(n) < least {
		return 0, fmt.Errorf("give a whole number from %d to %d", least, math.MaxInt32)
	}
	return int(n), nil
}

func parseInteger(text string) (int, error) { return parseWhole(text, math.MinInt32) }

func parseList(text string) ([]string, error) {
	items := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
	if len(items) == 0 {
		return nil, errors.New("give a list with commas, such as 0,1")
	}
	return items, nil
}

// parseCount takes 10k and the like too, as GNU parallel does.
func parseCount(text string) (count, error) {
	if n, err := parseBlockSize(text); err == nil && strings.ContainsAny(text, "kKmM") {
		return count{n, true}, nil
	}
	n, err := parseWhole(text, 0)
	return count{n, true}, err
}

// parseOptionalCount reads -l, whose number GNU parallel lets one leave out.
func parseOptionalCount(text string) (count, error) {
	n, err := parseCount(text)
	if err != nil {
		return n, errors.New("muster needs its number; for a bare -l, write -l1")
	}
	return n, nil
}

// parseOptionalText reads -i and -e, which in GNU parallel have no value if an option follows.
func parseOptionalText(text string) (string, error) {
	if len(text) > 1 && text[0] == '-' {
		return "", errors.New("muster needs its value; leave the option out, or use -I or -E for a text that begins with -")
	}
	return text, nil
}

// parseAttempts reads --retries, where GNU parallel takes 0 for no limit.
func parseAttempts(text string) (int, error) {
	n, err := parseWhole(text, 0)
	if n == 0 {
		n = math.MaxInt32
	}
	return n, err
}

// parseBlockSize follows GNU parallel, where k, m and g are powers of 1000, and K, M and G of 1024.
func parseBlockSize(text string) (int, error) {
	parse := units.RAMInBytes
	if strings.HasSuffix(text, "k") || strings.HasSuffix(text, "m") || strings.HasSuffix(text, "g") {
		parse = units.FromHumanSize
	}
	size, err := parse(text)
	if err != nil || size <= 0 || size > input.MaxBlock {
		return 0, errors.New("give a size from 1 to 1G, such as 10M")
	}
	return int(size), nil
}

func parseExitCodes(text string) ([]int, error) {
	var codes []int
	for part := range strings.SplitSeq(text, ",") {
		code, err := strconv.ParseUint(strings.TrimSpace(part), 10, 8)
		if err != nil {
			return nil, errors.New("give exit codes from 0 to 255, such as 0,1")
		}
		codes = append(codes, int(code))
	}
	return codes, nil
}

var numberedHalts = map[string]string{
	"0": "never", "1": "soon,fail=1", "2": "now,fail=1", "-1": "soon,success=1", "-2": "now,success=1",
}

// parseHalt returns nil for a job that never halts.
func parseHalt(text string) (*client.Halt, error) {
	if spelled, ok := numberedHalts[text]; ok {
		text = spelled
	} else if _, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64); err == nil && strings.HasSuffix(text, "%") {
		text = "soon,fail=" + text
	}
	text = strings.ToLower(text)
	if text == "never" {
		return nil, nil //nolint:nilnil // the client's way to say never
	}
	errForm := errors.New("give never, or now or soon with fail, success or done, as in now,fail=1 or soon,fail=20%")
	when, condition, _ := strings.Cut(text, ",")
	kind, amount, hasAmount := strings.Cut(condition, "=")
	h := &client.Halt{Now: when == "now", OnFailure: kind == "fail" || kind == "done", OnSuccess: kind == "success" || kind == "done"}
	if !h.Now && when != "soon" || !h.OnFailure && !h.OnSuccess {
		return nil, errForm
	}
	var err error
	if percent, ok := strings.CutSuffix(amount, "%"); ok {
		h.Percent, err = strconv.ParseFloat(percent, 64)
	} else if h.Count = 1; hasAmount {
		h.Count, err = strconv.ParseUint(amount, 10, 63)
	}
	if err != nil || h.Count == 0 && !(h.Percent > 0 && h.Percent <= 100) {
		return nil, errForm
	}
	return h, nil
}

// flagValue is a flag whose text a function reads.
type flagValue struct {
	kind string // what --help calls the value
	set  func(string) error
}

func (v flagValue) Set(text string) error { return v.set(text) }
func (v flagValue) Type() string          { return strings.TrimSuffix(v.kind, repeatable) }
func (flagValue) String() string          { return "" }

// repeatable ends the kind of a flag whose uses add up.
const repeatable = "..."

// Repeatable lets the file of defaults give the flag a list.
func (v flagValue) Repeatable() bool { return strings.HasSuffix(v.kind, repeatable) }

// into is a flag that stores what parse makes of its text.
func into[T any](target *T, kind string, parse func(string) (T, error)) flagValue {
	return flagValue{kind, func(text string) (err error) {
		*target, err = parse(text)
		return err
	}}
}

func text(target *string, kind string) flagValue {
	return into(target, kind, func(text string) (string, error) { return text, nil })
}

// texts is a flag that may be repeated.
func texts(target *[]string, kind string) flagValue {
	return into(target, kind+repeatable, func(text string) ([]string, error) { return append(*target, text), nil })
}

// choice is a flag without a value that stores its own setting, so the last of several such flags wins.
func choice[T any](target *T, setting T) flagValue {
	return flagValue{"bool", func(text string) error {
		on, err := strconv.ParseBool(text)
		if on {
			*target = setting
		}
		return err
	}}
}

func duration(target *time.Duration) flagValue {
	return flagValue{"DURATION", (*shell.Duration)(target).Set}
}

func resources(target *map[string]int64) flagValue {
	return flagValue{"NAME=N" + repeatable, (*shell.Amounts)(target).Set}
}

func on(target *bool) flagValue { return into(target, "bool", strconv.ParseBool) }
