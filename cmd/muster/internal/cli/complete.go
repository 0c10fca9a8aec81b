package cli

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

const (
	// completionWait is how long a shell may hang on the Tab key.
	completionWait = time.Second
	// maxChoices bounds what is offered at once; typing more brings up the rest.
	maxChoices = 100
)

// A choice is a word that a shell may offer.
type choice struct{ word, about string }

// A chooser asks a driver for choices. If that fails, there is just nothing to offer.
type chooser func(context.Context, *client.Client) []choice

// flagChoosers complete the flags of these names, on every command. A flag whose help calls its value
// JOB is completed too.
var flagChoosers = map[string]chooser{
	"pool": poolChoices, "user": userChoices, "name": nameChoices, "prefer": hostChoices, "require": hostChoices,
}

// addCompletions has every command complete what only a driver knows. Unless a shell is asking, it does nothing.
func addCompletions(env *shell.Env, root *cobra.Command) {
	if len(os.Args) > 1 && strings.HasPrefix(os.Args[1], cobra.ShellCompRequestCmd) {
		completeBelow(env, root)
	}
}

func completeBelow(env *shell.Env, cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		choose := flagChoosers[flag.Name]
		if kind, _ := pflag.UnquoteUsage(flag); kind == "JOB" {
			choose = jobChoices
		}
		if choose != nil {
			// This fails for a flag that has a completion of its own, which then stays.
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, func(cmd *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
				return offer(cmd.Context(), env, choose, typed, nil), cobra.ShellCompDirectiveNoFileComp
			})
		}
	})
	for kind, choose := range map[string]chooser{"JOB": jobChoices, "EXECUTOR...": executorChoices} {
		if _, operands, _ := strings.Cut(cmd.Use, " "); strings.Contains(operands, kind) && cmd.ValidArgsFunction == nil {
			cmd.ValidArgsFunction = completeArguments(env, choose, strings.HasSuffix(strings.TrimSuffix(operands, "]"), "..."))
		}
	}
	for _, child := range cmd.Commands() {
		completeBelow(env, child)
	}
}

func completeArguments(env *shell.Env, choose chooser, several bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 && !several {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return offer(cmd.Context(), env, choose, typed, args), cobra.ShellCompDirectiveNoFileComp
	}
}

// offer lists, once each, the choices that begin with what is typed and have not been given already.
// In a list with commas it completes the last item.
func offer(ctx context.Context, env *shell.Env, choose chooser, typed string, given []string) (offered []cobra.Completion) {
	ctx, cancel := context.WithTimeout(ctx, completionWait)
	defer cancel()
	c, err := env.Connect(ctx)
	if err != nil {
		return nil
	}
	defer c.Close()
	earlier := typed[:strings.LastIndex(typed, ",")+1]
	given = slices.Concat(given, strings.Split(earlier, ","))
	for _, choice := range choose(ctx, c) {
		if word := earlier + choice.word; strings.HasPrefix(word, typed) && isPlainWord(choice.word) && !slices.Contains(given, choice.word) {
			given = append(given, choice.word)
			if offered = append(offered, cobra.CompletionWithDesc(word, shell.Printable(choice.about))); len(offered) == maxChoices {
				break
			}
		}
	}
	return offered
}

// isPlainWord reports whether a shell can take a word as it is. Other users choose names, and
// not every shell quotes what it inserts.
func isPlainWord(word string) bool {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.+@/:", r)
	}
	return word != "" && word[0] != '-' && !strings.ContainsFunc(word, special)
}

// recentJobs is the largest page that a driver gives.
func recentJobs(ctx context.Context, c *client.Client) []client.JobStatus {
	jobs, _ := c.Jobs(ctx, 0, 0)
	return jobs
}

func jobChoices(ctx context.Context, c *client.Client) (choices []choice) {
	jobs := recentJobs(ctx, c)
	for i := range jobs {
		job := &jobs[i]
		choices = append(choices, nameChoice(job), choice{number(job.ID), strings.TrimSpace(job.Name + " " + shownState(job))})
	}
	return choices
}

func nameChoice(job *client.JobStatus) choice {
	return choice{job.Name, "job " + number(job.ID) + " " + shownState(job)}
}

func nameChoices(ctx context.Context, c *client.Client) []choice {
	return choicesOf(recentJobs(ctx, c), nameChoice)
}

func userChoices(ctx context.Context, c *client.Client) []choice {
	return choicesOf(recentJobs(ctx, c), func(job *client.JobStatus) choice { return choice{job.User, "user"} })
}

func poolChoices(ctx context.Context, c *client.Client) []choice {
	pools, _ := c.Pools(ctx)
	return choicesOf(pools, func(pool *client.PoolStatus) choice { return choice{pool.Name, pool.Mode + " pool"} })
}

func hostChoice(e *client.ExecutorStatus) choice { return choice{e.Host, "host"} }

func hostChoices(ctx context.Context, c *client.Client) []choice {
	executors, _ := c.Executors(ctx)
	return choicesOf(executors, hostChoice)
}

func executorChoices(ctx context.Context, c *client.Client) []choice {
	executors, _ := c.Executors(ctx)
	ids := choicesOf(executors, func(e *client.ExecutorStatus) choice { return choice{e.ID, "executor on " + e.Host} })
	return append(choicesOf(executors, hostChoice), ids...)
}

func choicesOf[T any](items []T, describe func(*T) choice) []choice {
	choices := make([]choice, len(items))
	for i := range items {
		choices[i] = describe(&items[i])
	}
	return choices
}
