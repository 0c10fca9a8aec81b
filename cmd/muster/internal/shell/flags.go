package shell

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/muster/muster/actors/client"
)

// Size is a flag for a number of bytes, such as 512M or 1.5GiB. Units are powers of 1024.
type Size uint64

// Set parses the flag.
func (s *Size) Set(text string) error {
	bytes, err := client.ParseSize(text)
	*s = Size(bytes)
	return err
}

func (s *Size) String() string {
	if *s == 0 {
		return "0"
	}
	return units.BytesSize(float64(*s))
}

// Type names the value in help.
func (*Size) Type() string { return "SIZE" }

// Duration is a flag for a span of time: a number of seconds, or a form such as 500ms or 1d12h.
type Duration time.Duration

// Set parses the flag.
func (d *Duration) Set(text string) error {
	span, err := client.ParseDuration(text)
	*d = Duration(span)
	return err
}

func (d *Duration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

// Type names the value in help.
func (*Duration) Type() string { return "DURATION" }

// Amounts is a repeatable flag of the form NAME=N.
type Amounts map[string]int64

// Set parses one use of the flag.
func (a *Amounts) Set(text string) error {
	for pair := range strings.SplitSeq(text, ",") {
		name, count, _ := strings.Cut(pair, "=")
		amount, err := strconv.ParseInt(strings.TrimSpace(count), 10, 64)
		if name = strings.TrimSpace(name); name == "" || err != nil || amount < 1 {
			return errors.New("use NAME=N with a whole number above 0, such as licence=2")
		}
		if *a == nil {
			*a = Amounts{}
		}
		(*a)[name] = amount
	}
	return nil
}

// Repeatable lets the file of defaults give the flag a list.
func (*Amounts) Repeatable() bool { return true }

func (*Amounts) String() string { return "" }

// Type names the value in help.
func (*Amounts) Type() string { return "NAME=N" }
