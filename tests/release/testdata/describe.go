package cli

// The tests add this file to a build of muster with `go build -overlay`, because --help shows
// neither hidden flags nor abbreviations. That build reads words from standard input, and prints
// as JSON what each command makes of them. It has to compile in both versions.

import (
	"encoding/json"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/cmd/muster/internal/shell"
)

func init() {
	var words []string
	if err := json.NewDecoder(os.Stdin).Decode(&words); err != nil {
		panic(err)
	}
	root := newRootCommand(shell.NewEnv())
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	meanings := map[string]map[string]string{}
	describeForRelease(meanings, root.Name(), root, words)
	if err := json.NewEncoder(os.Stdout).Encode(meanings); err != nil {
		panic(err)
	}
	os.Exit(0)
}

func describeForRelease(meanings map[string]map[string]string, path string, cmd *cobra.Command, words []string) {
	meanings[path] = map[string]string{}
	cmd.InitDefaultHelpFlag() // this also merges the flags of its parents into Flags
	note := func(typed string, f *pflag.Flag) {
		meanings[path+" "+typed] = map[string]string{
			"Option": path + " --" + f.Name, "Default": f.DefValue, "WithoutValue": f.NoOptDefVal, "Usage": f.Usage,
		}
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		note("--"+f.Name, f)
		if f.Shorthand != "" {
			note("-"+f.Shorthand, f)
		}
	})
	for _, word := range words {
		if f := cmd.Flags().Lookup(word); f != nil {
			note("--"+word, f)
		}
	}
	for _, child := range cmd.Commands() {
		for _, name := range append(slices.Clone(child.Aliases), child.Name()) {
			describeForRelease(meanings, path+" "+name, child, words)
		}
	}
}
