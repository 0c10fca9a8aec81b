package needs

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

const (
	// MaxAmount is the most cores or GPUs that the scheduler counts.
	MaxAmount = 1 << 24
	// maxDuration leaves room to add spans without overflow.
	maxDuration = 100 * 365 * 24 * time.Hour
	// maxSteps bounds a list of limits.
	maxSteps = 16
)

// ParseSize reads a number of bytes, such as 512M or 1.5GiB. Units are powers of 1024.
func ParseSize(text string) (uint64, error) {
	bytes, err := units.RAMInBytes(strings.TrimSpace(text))
	if err != nil || bytes < 0 {
		return 0, errors.New("use a size such as 512M or 4G")
	}
	return uint64(bytes), nil
}

// ParseDuration reads a number of seconds, or a form such as 500ms or 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if text != "" && strings.ContainsAny(text[len(text)-1:], "0123456789.") {
		text += "s"
	}
	var days time.Duration
	var dayErr error
	if count, rest, found := strings.Cut(text, "d"); found {
		days, dayErr = time.ParseDuration(count + "h")
		text = "0s" + rest
	}
	rest, err := time.ParseDuration(text)
	if dayErr != nil || err != nil || days < 0 || rest < 0 || days > maxDuration/24 || rest > maxDuration {
		return 0, errors.New("use seconds, or a form such as 500ms, 90s or 1d12h")
	}
	return days*24 + rest, nil
}

// ParseCores also reads a whole number as a spreadsheet may write it, such as 4.0.
func ParseCores(text string) (int32, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(n >= 1 && n <= MaxAmount) || n != math.Trunc(n) {
		return 0, errors.New("use a whole number above 0")
	}
	return int32(n), nil
}

// ParseGPUs reads a whole number, or a fraction of one.
func ParseGPUs(text string) (float64, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(n >= 0 && n <= MaxAmount) || n > 1 && n != math.Trunc(n) {
		return 0, errors.New("use a whole number, or a fraction below 1")
	}
	return n, nil
}

// ParseList reads limits with commas between them, each above the one before.
func ParseList[T uint64 | time.Duration](text string, parse func(string) (T, error)) (limits []T, err error) {
	for item := range strings.SplitSeq(text, ",") {
		limit, err := parse(item)
		switch last := len(limits) - 1; {
		case err != nil:
			return nil, err
		case last >= 0 && (limit <= limits[last] || limits[last] == 0):
			return nil, errors.New("each value of a list must be above 0 and above the one before; write a decimal with a point")
		case len(limits) == maxSteps:
			return nil, errors.New("a list can have at most 16 values")
		}
		limits = append(limits, limit)
	}
	return limits, nil
}
