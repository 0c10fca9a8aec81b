package run

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// GNU parallel reads a long option in any case, with or without its hyphens, and by any start
// that only it has. bare is the form in which all those spellings are compared.
func bare(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "-", ""), "_", ""))
}

// lacking lists the options of GNU parallel that muster has not, each with the nearest that it has.
var lacking = []struct{ names, nearest string }{
	{"X m xargs s max-chars", "use -n N or -N N to give each task N arguments"},
	{"sshdelay rsync-opts", "-S logs in to each host once, and files go over that connection"},
	{"onall nonall", "use --require {} with the hosts as values"},
	{"hostgroups hgrp", "use --require HOSTS or --resource NAME=N"},
	{"results res files files0 output-as-files output-as-files0", "use --stdout TEMPLATE and --stderr TEMPLATE, or --json"},
	{"sql sqlmaster sqlworker sqlandworker", "use `muster submit` with a driver, and --json for records"},
	{"retry-failed", "repeat the command with --resume-failed"},
	{"load noswap limit", "use -j, or --cpus and --mem"},
	{"memfree memsuspend", "use --mem SIZE"},
	{"nice", "begin the command with nice, or use --priority"},
	{"tmux tmux-pane latest-line ll", "use --tag --line-buffer"},
	{"color colour color-failed colour-failed cf ctag ctagstring", "use --tag or --tagstring"},
	{"tty open-tty o interactive p", "tasks have no terminal; use --dry-run to see them first"},
	{"semaphore semaphore-name semaphore-timeout id st fg bg wait", "use `muster submit` and `muster wait`"},
	{"rpl parens match", "use the forms of --plus, or the shell's own, as in v={}; echo ${v^^}"},
	{"extensionreplace er basenamereplace bnr dirnamereplace dnr basenameextensionreplace bner seqreplace slotreplace", "use {.} {/} {//} {/.} {#} and {%}; -I renames {}"},
	{"process-slot-var", "use {%}, as in SLOT={%} command"},
	{"round-robin round tee shard bin group-by block-timeout bt", "use --pipe with --block or -N"},
	{"regexp regex", "--recstart and --recend take plain text"},
	{"cat fifo", "use --pipe and name /dev/stdin as the file"},
	{"filter", "filter the input first, as with grep"},
	{"template tmpl", "use --basefile, or fill in the file within the command"},
	{"tmpdir tempdir compress compress-program decompress-program", "output is spooled under $TMPDIR"},
	{"term-seq", "a stopped task gets TERM, then KILL; see --timeout"},
	{"total-jobs total", "--bar counts the tasks itself"},
	{"shell-quote", "use --dry-run"},
	{"record-env session", "use --env NAME or --env all"},
	{"profile J shebang hashbang embed combine-exec", "put the muster command in a shell script"},
	{"number-of-cpus number-of-cores number-of-threads number-of-sockets use-cores-instead-of-threads use-sockets-instead-of-threads use-cpus-instead-of-cores", "use -j with a number or a share such as 50%"},
	{"show-limits max-line-length-allowed x exit", "a task whose arguments are too long fails and says so"},
	{"milestone ms", "use `muster submit --after JOB`"},
	{"version V minversion citation bibtex", "use `muster version`"},
	{"debug D", "use --dry-run, -v or `muster why`"},
}

// released lists the long spellings that each release added, oldest first. An abbreviation that a
// release accepted keeps its meaning: --pre stays --prefer however many later options begin that way.
// A new option needs no entry. Add one when a release is made, and never change the earlier ones.
var released = []string{
	`arg-file null delimiter no-run-if-empty max-args max-replace-args link xapply shuf colsep csv header
	skip-first-line trim eof replace plus quote shell pipefail workdir wd env pipe spreadstdin block block-size
	max-lines recstart recend remove-rec-sep rrs keep-order tag tagstring line-buffer lb line-buffered ungroup
	stdout stderr json print-command bar eta progress dry-run dr jobs retries retry-delay timeout delay halt
	halt-on-error ok-exit http joblog jl resume resume-failed cpus mem gpus resource have gpu-ids prefer require
	locality-wait speculate gang estimate pool priority name after sshlogin sshloginfile slf ssh basefile bf
	transferfile tf transfer-files return http-cert http-key http-insecure http-name max-procs xargs-replace
	xargs-eof xargs-lines verbose arg-sep arg-file-sep pipe-part group no-keep-order no-k silent controlmaster
	transfer trc will-cite nn no-notice gnu plain cleanup filter-hosts help`,
}

// spellings maps each way to write an option, bare, to its name.
type spellings map[string]string

func (s spellings) add(name string, others ...string) {
	for _, spelling := range append(others, name) {
		s[bare(spelling)] = name
	}
}

// startingWith lists muster's options that have a spelling with this bare start.
func (s spellings) startingWith(start string) (names []string) {
	for spelling, name := range s {
		if strings.HasPrefix(spelling, start) {
			names = append(names, name)
		}
	}
	return names
}

// matches lists the options that a spelling could mean, muster's and GNU parallel's.
func (s spellings) matches(typed string) []string {
	typed = bare(typed)
	found := s.startingWith(typed)
	for _, group := range lacking {
		for name := range strings.FieldsSeq(group.names) {
			if len(name) > 1 && bare(name) == typed {
				return []string{name}
			} else if len(name) > 1 && strings.HasPrefix(bare(name), typed) {
				found = append(found, name)
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// sole returns the option of muster's that a spelling matches, if it matches nothing else.
func (s spellings) sole(typed string) (name string, ok bool) {
	if found := s.matches(typed); len(found) == 1 && s[bare(found[0])] != "" {
		return found[0], true
	}
	return "", false
}

// expand returns the option that an abbreviation means. It asks each release in turn, with the
// spellings that it had, and the first to accept the abbreviation decides. Today's options come last.
func (s spellings) expand(typed string, releases []string) (name string, ok bool) {
	older := spellings{}
	for _, added := range releases {
		for spelling := range strings.FieldsSeq(added) {
			older[bare(spelling)] = s[bare(spelling)]
		}
		if name, ok := older.sole(typed); ok {
			return name, true
		}
	}
	return s.sole(typed)
}

// resolve leaves alone a spelling that is not exactly one of muster's options.
// Every start of muster asks it about every flag, so the usual answers come first.
func (s spellings) resolve(_ *pflag.FlagSet, typed string) pflag.NormalizedName {
	key := bare(typed)
	if name, ok := s[key]; ok {
		return pflag.NormalizedName(name)
	} else if s.startingWith(key) == nil {
		return pflag.NormalizedName(typed)
	}
	if name, ok := s.expand(typed, released); ok {
		return pflag.NormalizedName(name)
	}
	return pflag.NormalizedName(typed)
}

// explain says what to use for an option of GNU parallel's. It returns nil for any other fault.
func (s spellings) explain(err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return nil
	}
	name, dashes := unknown.GetSpecifiedName(), "-"
	if unknown.GetSpecifiedShortnames() == "" {
		found := s.matches(name)
		if len(found) > 1 && len(found) <= 5 {
			return fmt.Errorf("--%s is ambiguous: it could be --%s", name, strings.Join(found, " or --"))
		}
		if dashes = "--"; len(found) == 1 {
			name = found[0]
		}
	}
	for _, group := range lacking {
		if slices.Contains(strings.Fields(group.names), name) {
			return fmt.Errorf("muster has no %s%s (an option of GNU parallel); %s", dashes, name, group.nearest)
		}
	}
	return nil
}
