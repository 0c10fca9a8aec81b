package cli

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// This file words the errors for a command line that cannot be read. Each names the mistake, and
// after a semicolon says what to type instead.

// otherNames are the words that users of other schedulers try for muster's commands.
var otherNames = map[string]string{
	"status":    "ls list jobs queue ps info squeue qstat",
	"submit":    "sbatch qsub bsub",
	"cancel":    "stop kill abort scancel qdel",
	"rm":        "delete remove del",
	"pause":     "hold suspend",
	"resume":    "release unpause continue",
	"retry":     "rerun redo restart resubmit",
	"logs":      "output",
	"driver":    "start serve server scheduler master",
	"executor":  "worker join",
	"executors": "workers nodes hosts sinfo",
	"usage":     "sacct",
	"manual":    "man",
}

// refuseUnknownCommand offers `muster run` only for a word that is a program.
func refuseUnknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	word := args[0]
	for name, others := range otherNames {
		if slices.Contains(strings.Fields(others), word) {
			return fmt.Errorf("there is no command %q; did you mean %s?", word, name)
		}
	}
	_, notFound := exec.LookPath(word)
	isProgram := notFound == nil || strings.Contains(word, "/")
	if root.SuggestionsMinimumDistance = 2; isProgram {
		root.SuggestionsMinimumDistance = 1 // two changes would turn cat into wait
	}
	switch near := root.SuggestionsFor(word); {
	case len(near) > 0:
		return fmt.Errorf("there is no command %q; did you mean %s?", word, strings.Join(near, " or "))
	case isProgram:
		return fmt.Errorf("there is no command %q; to run that program for each input, use `muster run %s ::: VALUES`", word, word)
	}
	return fmt.Errorf("there is no command %q; `muster --help` lists the commands", word)
}

// refuseUnknownTopics keeps `muster help stauts` from answering with the general help.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Args = func(_ *cobra.Command, args []string) error {
		if topic, _, _ := root.Find(args); topic == root {
			return refuseUnknownCommand(root, args)
		}
		return nil
	}
}

// explainFlagError replaces pflag's errors, which speak of flags and of Go's functions.
func explainFlagError(cmd *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return explainValue(invalid.GetFlag(), invalid.GetValue(), invalid.Unwrap())
	}
	if missing, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		kind, _ := pflag.UnquoteUsage(missing.GetFlag())
		return fmt.Errorf("--%s needs a value; write --%[1]s %s", missing.GetFlag().Name, kind)
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		return explainUnknownFlag(cmd, unknown)
	}
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

// explainValue words the fault itself for pflag's own types. Those of muster say what they accept.
func explainValue(flag *pflag.Flag, value string, cause error) error {
	advice := cause.Error()
	switch flag.Value.Type() {
	case "int", "int64", "uint64":
		switch _, notWhole := strconv.ParseInt(value, 10, 64); {
		case errors.Is(cause, strconv.ErrRange):
			advice = "that has too many digits"
		case notWhole == nil:
			advice = "use a whole number of 0 or more"
		default:
			return fmt.Errorf("--%s needs a whole number, not %q", flag.Name, value)
		}
	case "bool":
		advice = "it needs no value"
	case "duration":
		advice = "use a number and a unit, such as 90s, 5m or 4h"
	case "stringToInt64":
		advice = "use NAME=N with a whole number, such as licence=2"
	}
	name := "--" + flag.Name
	if flag.Shorthand != "" {
		name = "-" + flag.Shorthand + " (" + name + ")"
	}
	return fmt.Errorf("%s cannot be %q; %s", name, value, advice)
}

// explainUnknownFlag suggests the flags that are spelled nearly like the unknown one.
func explainUnknownFlag(cmd *cobra.Command, unknown *pflag.NotExistError) error {
	name := unknown.GetSpecifiedName()
	if unknown.GetSpecifiedShortnames() != "" {
		return fmt.Errorf("`%s` has no option -%s; see `%[1]s --help`", cmd.CommandPath(), name)
	}
	// Cobra measures spellings only between commands, so each flag poses as one.
	speller := &cobra.Command{SuggestionsMinimumDistance: 2}
	if len(name) <= 3 {
		speller.SuggestionsMinimumDistance = 1 // two changes would leave little of the word
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden && len(flag.Name) > 2 {
			speller.AddCommand(&cobra.Command{Use: flag.Name, Run: func(*cobra.Command, []string) {}})
		}
	})
	if near := speller.SuggestionsFor(name); len(near) > 0 {
		return fmt.Errorf("`%s` has no option --%s; did you mean --%s?", cmd.CommandPath(), name, strings.Join(near, " or --"))
	}
	return fmt.Errorf("`%s` has no option --%s; see `%[1]s --help`", cmd.CommandPath(), name)
}

// argument asks for between least and most arguments, and names what is missing.
func argument(what string, least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least {
			return fmt.Errorf("`%s` needs %s; see `%[1]s --help`", cmd.CommandPath(), what)
		}
		if most < 0 || len(args) <= most {
			return nil
		}
		extra := args[most]
		if _, err := strconv.ParseUint(extra, 10, 64); err == nil && what == aJob {
			return fmt.Errorf("`%s` did not expect %q, as it takes one job; for one task, use `muster show JOB %s` or `muster logs JOB --task %[3]s`", cmd.CommandPath(), extra, extra)
		}
		return fmt.Errorf("`%s` did not expect %q; see `%[1]s --help`", cmd.CommandPath(), extra)
	}
}

// exclusive refuses two flags together. It does so ahead of cobra's own check, whose message is hard to read.
func exclusive(cmd *cobra.Command, one, other string) {
	cmd.MarkFlagsMutuallyExclusive(one, other) // the file of defaults goes by this
	earlier := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed(one) && cmd.Flags().Changed(other) {
			return fmt.Errorf("--%s cannot go with --%s; leave one out", one, other)
		}
		if earlier != nil {
			return earlier(cmd, args)
		}
		return nil
	}
}
