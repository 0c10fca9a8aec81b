package run

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/muster/muster/actors/client"
)

// section is a heading of --help. It also says what a flag is about.
type section string

const (
	inputSection      section = "Input"
	templateSection   section = "Command"
	pipeSection       section = "Blocks of standard input"
	outputSection     section = "Output"
	upToDateSection   section = "Redo only what changed"
	controlSection    section = "Control"
	schedulingSection section = "Scheduling"
	hostsSection      section = "Other hosts, through ssh"
	filesSection      section = "Files, with no shared disk"
	hidden            section = ""
)

var sections = []section{inputSection, templateSection, pipeSection, outputSection, upToDateSection, controlSection, schedulingSection, hostsSection, filesSection}

// flag is one option. The first of its names is the one that --help shows, and a single letter is its short form.
type flag struct {
	names string
	value flagValue
	usage string
}

func (f *flag) name() string {
	name, _, _ := strings.Cut(f.names, " ")
	return name
}

func (o *options) flags() map[section][]flag {
	in, out, command, job := &o.input, &o.output, &o.command, &o.job
	return map[section][]flag{
		inputSection: {
			{"once", on(&o.once), "run the command once, with no input"},
			{"graph", text(&o.graphFile, "FILE"), "run the tasks listed in a JSON Lines file, each after the tasks that it depends on"},
			{"arg-file a", texts(&in.files, "FILE"), "read values from a file (- is standard input)"},
			{"null 0", on(&in.null), "values end with a NUL byte, as from find -print0"},
			{"delimiter d", text(&in.delimiter, "TEXT"), "values end with this text, not with a newline"},
			{"no-run-if-empty r", on(&in.skipBlank), "skip blank values"},
			{"max-args n", into(&in.maxArgs, "N", parseCount), "give each task N values"},
			{"max-replace-args N", into(&in.maxReplace, "N", parseCount), "like -n, but a word that contains {} is repeated for each value"},
			{"link xapply", on(&in.link), "pair the lists of values, first with first, instead of combining each with each; a shorter list repeats"},
			{"shuf", on(&in.shuffle), "run the tasks in random order"},
			{"colsep C", text(&in.colsep, "SEP"), "split each line into the columns {1}, {2}... at this character or regular expression"},
			{"csv", on(&in.csv), "read CSV, with commas, semicolons or tabs"},
			{"header", text(&in.header, ":"), "the first row names the columns, so that the command can use {sample}; write the colon too"},
			{"skip-first-line", on(&in.skipFirst), "ignore the first line"},
			{"trim", text(&in.trim, "n|l|r|lr"), "trim white space from no side, the left, the right or both; columns are trimmed on both unless you say"},
			{"eof E", text(&in.endMark, "TEXT"), "stop reading at this value"},
			{"append", text(&o.appendTo, "JOB"), "add the input to an existing job; give no command"},
			{"force", on(&o.force), "append even if the job is another user's"},
		},
		templateSection: {
			{"replace I", text(&command.Replace, "TEXT"), "use this text as the placeholder, instead of {}"},
			{"plus", on(&command.Plus), "allow more placeholders: {..} {%suffix} {#prefix} {/old/new}"},
			{"quote q", on(&command.Quote), "quote each word of the command, so that the shell leaves $, * and > alone"},
			{"shell", text(&command.Shell, "PATH"), "the shell that runs the command (default bash)"},
			{"pipefail", on(&command.Pipefail), "a command such as a | b fails if any part of it does"},
			{"workdir wd", text(&command.Workdir, "TEMPLATE"), "the folder that each task runs in"},
			{"env", texts(&o.envRequests, "NAME"), "give tasks a variable or shell function of yours; also NAME=VALUE, or all"},
		},
		pipeSection: {
			{"pipe spreadstdin", on(&command.Pipe), "cut standard input into blocks, and give each task one as its standard input"},
			{"block block-size", into(&o.pipe.block, "SIZE", parseBlockSize), "the size of a block (default 1M); -N counts records instead"},
			{"max-lines L", into(&in.maxLines, "N", parseCount), "keep every N lines together as a record; 4 suits FASTQ"},
			{"recstart", text(&o.pipe.start, "TEXT"), "start a record at each TEXT; '>' suits FASTA"},
			{"recend", into(&o.pipe.end, "TEXT", o.pipe.parseEnd), "end a record at each TEXT (default a newline)"},
			{"remove-rec-sep rrs", on(&o.pipe.removeSeparators), "remove the text of --recstart and --recend"},
		},
		outputSection: {
			{"keep-order k", on(&out.keepOrder), "print results in the order of the input"},
			{"tag", on(&out.tag), "begin each line with the task's values"},
			{"tagstring", text(&out.tagString, "TEMPLATE"), "begin each line with this"},
			{"line-buffer lb line-buffered", choice(&out.grouping, byLine), "print whole lines as they come"},
			{"ungroup u", choice(&out.grouping, ungrouped), "print output as it comes"},
			{"stdout", text(&command.Stdout, "TEMPLATE"), "write each task's output to a file, which appears only if the task succeeds"},
			{"stderr", text(&command.Stderr, "TEMPLATE"), "like --stdout, for the task's stderr"},
			{"json", on(&out.json), "print one JSON record for each task"},
			{"print-command v", on(&out.verbose), "print each command before its output"},
			{"bar eta progress", on(&out.bar), "show a progress bar, even without a terminal"},
			{"dry-run dr", on(&o.dryRun), "print the commands and run nothing"},
		},
		upToDateSection: {
			{"input", texts(&command.Inputs, "TEMPLATE"), "a file or folder that each task reads"},
			{"output", texts(&command.Outputs, "TEMPLATE"), "a file or folder that each task makes; a task whose outputs are up to date is skipped"},
			{"rerun", on(&command.Rerun), "run the tasks that are up to date too"},
		},
		controlSection: {
			{"jobs j", into(&o.machine.jobs, "N", parseJobs), "how many tasks run at once: 8, 200% of the cores, +2 or -1 for more or fewer than the cores, or 0 for no limit"},
			{"retries", into(&job.Attempts, "N", parseAttempts), "try a task up to N times in all"},
			{"retry-delay", duration(&job.RetryDelay), "wait between the attempts of a task"},
			{"timeout", timeout(o.need("timeout", "DURATION")), "stop a task that runs for longer; 1h,4h tries 4h if 1h is too short"},
			{"delay", duration(&job.Delay), "wait this long between the starts of tasks"},
			{"halt halt-on-error", into(&job.Halt, "WHEN", parseHalt), "end the job early: now,fail=1 stops everything at the first failure; soon,fail=20% starts no more tasks once 20% have failed"},
			{"ok-exit", into(&command.OKExits, "CODES", parseExitCodes), "exit codes that mean success, as in 0,1"},
			{"on-done", text(&command.OnDone, "COMMAND"), "run this when the job ends, however it ends"},
			{"http", text(&o.machine.http.Listen, "HOST:PORT"), "serve a live web page while a local run lasts"},
			{"joblog jl", text(&o.joblog, "FILE"), "write a line for each task that ends (+FILE adds to the file)"},
			{"resume", on(&o.resume), "skip the tasks that are already in the --joblog"},
			{"resume-failed", on(&o.resumeFailed), "like --resume, but run the failed tasks again"},
		},
		schedulingSection: {
			{"cpus", o.need("cpus", "N"), "cores for each task, or a column such as {threads}"},
			{"mem", o.need("mem", "SIZE"), "memory for each task, which is stopped if it uses more; 8G,16G tries 16G if 8G is too little"},
			{"gpus", o.need("gpus", "N"), "GPUs for each task, or a fraction of one"},
			{"resource", resources(&job.Resources), "something else that each task needs, as in licence=1"},
			{"have", resources(&o.machine.have), "how much of a --resource this machine has, in a local run"},
			{"gpu-ids", into(&o.machine.gpuIDs, "LIST", parseList), "the GPUs that a local run hands out"},
			{"prefer", text(&command.Prefer, "TEMPLATE"), "hosts that a task should run on if they have room, as in node1,node2"},
			{"require", text(&o.require, "TEMPLATE"), "the only hosts that a task may run on"},
			{"locality-wait", localityWait(&job.LocalityWait), "how long tasks wait for a preferred host"},
			{"speculate", on(&job.Speculate), "start a second copy of an unusually slow task, and keep whichever succeeds first"},
			{"gang", on(&job.Gang), "start all tasks at the same time, or none yet"},
			{"estimate", o.need("estimate", "DURATION"), "how long a task should take, which keeps it off executors that will be gone by then"},
			{"pool", text(&job.Pool, "NAME"), "put the job in this pool, a group of jobs with its own share of the cluster"},
			{"priority", into(&job.Priority, "N", parseInteger), "within a pool, jobs with a higher N go first"},
			{"preemptible", on(&job.Preemptible), "let the job be interrupted: its tasks are stopped, and run later, when other jobs are due their cores"},
			{"grace", grace(&job.Grace), "how long a task that is preempted or requeued has between the signals TERM and KILL (default 2s)"},
			{"name", text(&job.Name, "NAME"), "a name to find the job by"},
			{"after", texts(&job.AlsoAfter, "JOB"), "start once these jobs have succeeded"},
			{"after-any", texts(&job.AfterAny, "JOB"), "start once these jobs have ended in any way"},
			{"after-each", afterEach(&job.AfterEach), "use that job's input, and start each task once the same task of that job has succeeded"},
		},
		hostsSection: {
			{"sshlogin S", texts(&o.remote.lists, "HOSTS"), "run on these hosts, as in node1,4/me@node2,: where 4/ means 4 cores and : is this machine"},
			{"sshloginfile slf", texts(&o.remote.files, "FILE"), "read such hosts from a file"},
			{"ssh", text(&o.remote.command, "COMMAND"), "use this for ssh, as in 'ssh -J gateway'"},
		},
		filesSection: {
			{"basefile bf", texts(&command.BaseFiles, "PATH"), "send a file or folder that all tasks need"},
			{"transferfile tf transfer-files", texts(&command.TransferFiles, "TEMPLATE"), "send a task's own input"},
			{"return", texts(&command.Returns, "TEMPLATE"), "bring back a file that a task makes"},
		},
		hidden: {
			{"http-cert", text(&o.machine.http.CertFile, "FILE"), ""},
			{"http-key", text(&o.machine.http.KeyFile, "FILE"), ""},
			{"http-insecure", on(&o.machine.http.Insecure), ""},
			{"http-name", texts(&o.machine.http.Names, "NAME"), ""},
			{"max-procs P", into(&o.machine.jobs, "N", parseJobs), ""},
			{"xargs-replace i", into(&command.Replace, "TEXT", parseOptionalText), ""},
			{"xargs-eof e", into(&in.endMark, "TEXT", parseOptionalText), ""},
			{"xargs-lines l", into(&in.maxLines, "N", parseOptionalCount), ""},
			{"verbose t", on(&out.trace), ""},
			{"arg-sep", text(&in.argSep, "TEXT"), ""},
			{"arg-file-sep", text(&in.argFileSep, "TEXT"), ""},
			{"pipe-part", on(&command.Pipe), ""},
			{"group", choice(&out.grouping, byTask), ""},
			{"no-keep-order no-k", choice(&out.keepOrder, false), ""},
			{"silent", choice(&out.verbose, false), ""},
			{"controlmaster M", on(new(bool)), ""},
			{"transfer", on(&o.transfer), ""},
			{"trc", texts(&o.trc, "TEMPLATE"), ""},
			{"will-cite nn no-notice gnu plain cleanup filter-hosts", on(new(bool)), ""},
		},
	}
}

func (p *pipeOptions) parseEnd(text string) (string, error) {
	p.endSet = true
	return text, nil
}

// need is a flag whose value may differ between tasks.
func (o *options) need(name, kind string) flagValue {
	return flagValue{kind, func(text string) error { return o.job.SetNeed(name, text) }}
}

func timeout(value flagValue) flagValue {
	return flagValue{value.kind, func(text string) error {
		if strings.HasSuffix(text, "%") {
			return errors.New("muster has no timeout relative to other tasks; give seconds, or use --speculate")
		}
		return value.set(text)
	}}
}

func localityWait(target *time.Duration) flagValue {
	value := duration(target)
	return flagValue{value.kind, func(text string) error {
		err := value.set(text)
		if *target == 0 {
			*target = client.NoWait
		}
		return err
	}}
}

// NoGrace stands for --grace 0, since a job takes 0 for the default.
const NoGrace = time.Nanosecond

func grace(target *time.Duration) flagValue {
	value := duration(target)
	return flagValue{value.kind, func(text string) error {
		err := value.set(text)
		*target = max(*target, NoGrace)
		return err
	}}
}

// typedFlag is an option as it was given, so that the command can be written out again.
type typedFlag struct {
	name    string
	section section
	words   []string
}

// wasTyped tells an option on the command line from one that is absent or comes from the file of defaults.
func (o *options) wasTyped(names ...string) bool {
	return slices.ContainsFunc(o.typed, func(f typedFlag) bool { return slices.Contains(names, f.name) })
}

// define adds the options to a flag set, and returns their spellings.
func (o *options) define(set *pflag.FlagSet) spellings {
	known := spellings{}
	all := o.flags()
	for _, section := range append(sections, hidden) {
		for _, f := range all[section] {
			name, others, _ := strings.Cut(f.names, " ")
			known.add(name)
			short, shown := "", "--"+name
			for other := range strings.FieldsSeq(others) {
				if len(other) == 1 {
					short, shown = other, "-"+other
				} else {
					known.add(name, other)
				}
			}
			recorded := flagValue{f.value.kind, func(text string) error {
				words := []string{shown, text}
				if f.value.kind == "bool" && text == "true" {
					words = words[:1]
				} else if f.value.kind == "bool" {
					words = []string{"--" + name + "=" + text}
				}
				o.typed = append(o.typed, typedFlag{name, section, words})
				return f.value.set(text)
			}}
			defined := set.VarPF(recorded, name, short, f.usage)
			if defined.Hidden = section == hidden; f.value.kind == "bool" {
				defined.NoOptDefVal = "true"
			}
		}
	}
	known.add("help")
	set.SetInterspersed(false)
	set.SortFlags = false
	set.SetNormalizeFunc(known.resolve)
	return known
}
