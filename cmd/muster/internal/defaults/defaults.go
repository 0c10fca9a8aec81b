// Package defaults gives options their defaults from a TOML file. It learns the options from the commands,
// so a new flag needs nothing here.
//
// A default is set after the command line has been read, and only for a flag that was not typed. The flag's
// Changed stays false.
package defaults

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The flag and the variable that name another file, or with "off" none.
const (
	configFlag     = "config"
	configVariable = "MUSTER_CONFIG"
)

// Defaults says which commands the keys at the top of the file are for.
type Defaults struct {
	// General options are for every command that has them. Each maps to the variable that wins over the file, if any.
	General map[string]string
	// Shared names the commands that take any other key at the top.
	Shared []string
	// Explicit names the commands that take only general options, even from their own table.
	Explicit []string
	// Prepare, if not nil, is called before a file is checked against the commands, and may add to them.
	Prepare func()

	named, path string
	applied     []setting
}

// AddFlag gives all commands --config.
func (d *Defaults) AddFlag(root *cobra.Command) {
	root.PersistentFlags().StringVar(&d.named, configFlag, "",
		"`FILE` with defaults for options, or off (default $"+configVariable+", or muster/config.toml in your configuration folder)")
}

// The annotations of a flag.
const (
	excludedKey = "muster_no_default"
	rivalsKey   = "muster_rivals"
	// exclusiveKey is where cobra's MarkFlagsMutuallyExclusive keeps its groups, each as names with spaces between.
	exclusiveKey = "cobra_annotation_mutually_exclusive"
)

// Exclude keeps a command from taking defaults for some of its flags.
func Exclude(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		_ = cmd.Flags().SetAnnotation(name, excludedKey, []string{"true"}) // a flag that it lacks takes none anyway
	}
}

// Rivals says that a flag and some others set the same thing, or cannot go together. Typing one sets the
// default of the other aside. Flags that cobra knows to be mutually exclusive need no such call.
func Rivals(cmd *cobra.Command, name string, others ...string) {
	flag := cmd.Flags().Lookup(name)
	_ = cmd.Flags().SetAnnotation(name, rivalsKey, append(flag.Annotations[rivalsKey], others...)) // the flag exists
}

func areRivals(cmd *cobra.Command, a, b string) bool {
	lists := func(name, other string) bool {
		notes := cmd.Flag(name).Annotations
		return slices.Contains(notes[rivalsKey], other) || slices.Contains(strings.Fields(strings.Join(notes[exclusiveKey], " ")), other)
	}
	return a != b && (lists(a, b) || lists(b, a))
}

// Apply reads the file, and sets the flags of the command that is about to run.
func (d *Defaults) Apply(cmd *cobra.Command) error {
	named := cmp.Or(d.named, os.Getenv(configVariable))
	if strings.EqualFold(named, "off") {
		return nil
	}
	path, text, err := read(named)
	if err != nil || len(text) == 0 {
		return err
	}
	if d.path = path; d.Prepare != nil {
		d.Prepare()
	}
	if err := d.applyText(cmd, text); err != nil {
		return fmt.Errorf("%s, %w", path, err)
	}
	return nil
}

func (d *Defaults) applyText(cmd *cobra.Command, text []byte) error {
	entries, err := parse(text)
	if err != nil {
		return err
	}
	settings, err := d.settings(cmd.Root(), entries)
	if err != nil {
		return err
	}
	// decided has the flags that something stronger has set: first the command line, then the command's table.
	var decided []string
	cmd.Flags().Visit(func(flag *pflag.Flag) { decided = append(decided, flag.Name) })
	for _, table := range []*cobra.Command{cmd, cmd.Root()} {
		stronger := decided
		for _, s := range settings {
			overrides := func(name string) bool { return name == s.name || areRivals(cmd, name, s.name) }
			if s.table != table || !d.reaches(&s, cmd) || slices.ContainsFunc(stronger, overrides) {
				continue
			}
			if err := d.set(cmd, s); err != nil {
				return err
			}
			decided = append(decided, s.name)
		}
	}
	return nil
}

// reaches reports whether a setting of the command's table or of the top of the file is for the command.
func (d *Defaults) reaches(s *setting, cmd *cobra.Command) bool {
	flag := cmd.Flag(s.name)
	if flag == nil || flag.Name != s.name || !d.accepts(cmd, flag) {
		return false
	}
	if variable, general := d.General[s.name]; general {
		return os.Getenv(variable) == ""
	}
	return s.table == cmd || slices.Contains(d.Shared, cmd.Name())
}

func (d *Defaults) set(cmd *cobra.Command, s setting) error {
	for _, earlier := range d.applied {
		if areRivals(cmd, earlier.name, s.name) && !earlier.isOff() && !s.isOff() {
			return errorAt(s.line, "%s cannot go with %s of line %d; leave one out", s.name, earlier.name, earlier.line)
		}
	}
	for _, value := range s.values {
		if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(value, "~/") { // as a shell would
			value = home + value[1:]
		}
		if err := cmd.Flag(s.name).Value.Set(value); err != nil {
			return errorAt(s.line, "%q is no value for %s: %w", value, s.name, err)
		}
	}
	d.applied = append(d.applied, s)
	return nil
}

func (s *setting) isOff() bool { return slices.Equal(s.values, []string{"false"}) }

// Blame adds to an error that names an option the line that set it, since the user has not typed it.
// The options in the advice after a semicolon are not the cause.
func (d *Defaults) Blame(err error) error {
	if err == nil || len(d.applied) == 0 {
		return err
	}
	problem, _, _ := strings.Cut(err.Error(), ";")
	named := regexp.MustCompile(`--[a-z-]+`).FindAllString(problem, -1)
	for _, s := range d.applied {
		if slices.Contains(named, "--"+s.name) && !s.isOff() {
			err = fmt.Errorf("%w (%s is set in %s, line %d)", err, s.name, d.path, s.line)
		}
	}
	return err
}
