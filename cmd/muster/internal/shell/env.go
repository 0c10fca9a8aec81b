// Package shell holds what muster's commands share: logging, finding the driver, flag types and exit codes.
package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rs/zerolog"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/muster/muster/actors/client"
)

// The variables that stand in for --driver and --secret-file.
const (
	DriverVariable = "MUSTER_DRIVER"
	SecretVariable = "MUSTER_SECRET_FILE"
)

// Env is the surroundings of a command.
type Env struct {
	Driver     string
	SecretFile string

	jsonLogs bool
	level    zerolog.Level
}

// NewEnv returns the surroundings that hold until flags say otherwise.
func NewEnv() *Env { return &Env{level: zerolog.WarnLevel} }

// AddLogFlags adds --log-format and --log-level.
func (e *Env) AddLogFlags(flags *pflag.FlagSet) {
	flags.Func("log-format", "`FORMAT` of logs: text or json (default text)", func(format string) error {
		if format != "text" && format != "json" {
			return errors.New("use text or json")
		}
		e.jsonLogs = format == "json"
		return nil
	})
	flags.Func("log-level", "least `LEVEL` to log: debug, info, warn or error (default warn)", func(name string) (err error) {
		if e.level, err = zerolog.ParseLevel(name); err != nil || name == "" {
			return errors.New("use debug, info, warn or error")
		}
		return nil
	})
}

// AddDriverFlags adds --driver and --secret-file.
func (e *Env) AddDriverFlags(flags *pflag.FlagSet) {
	flags.StringVar(&e.Driver, "driver", "", "the driver's `HOST:PORT`, several with commas, or off (default $MUSTER_DRIVER)")
	flags.StringVar(&e.SecretFile, "secret-file", "", "`FILE` with the cluster's secret (default $MUSTER_SECRET_FILE)")
}

// Log returns the logger that the flags ask for. It writes to stderr.
func (e *Env) Log() zerolog.Logger {
	if e.jsonLogs {
		return zerolog.New(os.Stderr).Level(e.level).With().Timestamp().Logger()
	}
	console := zerolog.ConsoleWriter{Out: os.Stderr, TimeFormat: time.TimeOnly, NoColor: !Colour(os.Stderr)}
	return zerolog.New(console).Level(e.level).With().Timestamp().Logger()
}

// Say tells the user something on stderr, whatever the log level, in the format of the logs.
func (e *Env) Say(format string, args ...any) {
	if log := e.Log(); e.jsonLogs {
		log.Log().Msgf(format, args...)
	} else {
		fmt.Fprintf(os.Stderr, format+"\n", args...)
	}
}

// ClientConfig names the driver as the flags do.
func (e *Env) ClientConfig() client.Config {
	return client.Config{Driver: e.Driver, SecretFile: e.SecretFile, Log: e.Log()}
}

// NamesDriver reports whether the user has asked for a cluster.
func (e *Env) NamesDriver() bool {
	return !e.DriverOff() && (e.Driver != "" || os.Getenv(DriverVariable) != "")
}

// DriverOff reports whether the user has asked for no driver at all.
func (e *Env) DriverOff() bool {
	return strings.EqualFold(cmp.Or(e.Driver, os.Getenv(DriverVariable)), "off")
}

// Connect connects to the driver that is named, or else to this user's on this machine.
func (e *Env) Connect(ctx context.Context) (*client.Client, error) {
	return client.Connect(ctx, e.ClientConfig())
}

// Colour reports whether output to f may be coloured.
func Colour(f *os.File) bool {
	return os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && term.IsTerminal(int(f.Fd()))
}

// Printable escapes control characters and invalid bytes, so that a user's text cannot steer a
// terminal or break a line in two.
func Printable(text string) string {
	var escaped []byte
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			escaped = append(escaped, text[:size]...)
		} else {
			quoted := strconv.Quote(text[:size])
			escaped = append(escaped, quoted[1:len(quoted)-1]...)
		}
		text = text[size:]
	}
	return string(escaped)
}

// Complain prints the error that ends a command, as one line.
func (e *Env) Complain(err error) {
	if log := e.Log(); e.jsonLogs {
		log.Error().Msg(err.Error())
	} else {
		fmt.Fprintln(os.Stderr, "muster:", Printable(strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n", "; ")))
	}
}
