package cli

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

var (
	listedCommand = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)
	listedOption  = regexp.MustCompile(`(?m)^  (?:-\w,|   ) (--[a-z-]+)(?: (\S+))?`)
)

// helpTexts returns the --help of a command and of all below it, by the words that name each.
func helpTexts(s *harness.Shell, command string, into map[string]string) map[string]string {
	into[command] = s.Must(strings.Fields(command + " --help")...)
	for _, child := range listedCommand.FindAllStringSubmatch(into[command], -1) {
		if child[1] != "help" && child[1] != "completion" { // cobra words these
			helpTexts(s, strings.TrimSpace(command+" "+child[1]), into)
		}
	}
	return into
}

func TestEveryHelpHasAnExampleFitsATerminalAndListsEachOptionOnce(t *testing.T) {
	t.Parallel()
	texts := helpTexts(harness.NewShell(t), "", map[string]string{})
	if texts["launch slurm"] == "" || texts["manual"] == "" {
		t.Fatalf("commands are missing from:\n%s", texts[""])
	}
	for command, text := range texts {
		if !strings.Contains(text, "\nExamples:\n") && command != "version" {
			t.Errorf("muster %s --help has no example", command)
		}
		var options []string
		for _, option := range listedOption.FindAllStringSubmatch(text, -1) {
			if slices.Contains(options, option[1]) {
				t.Errorf("muster %s --help lists %s twice", command, option[1])
			}
			options = append(options, option[1])
		}
		for line := range strings.Lines(text) {
			isExample := strings.HasPrefix(line, "  muster ") || strings.HasPrefix(line, `  {"`)
			if !isExample && (len(line) > 81 || strings.Contains(line, "m0s") || strings.Contains(line, "[]")) {
				t.Errorf("muster %s --help has the line %q", command, line)
			}
		}
	}
}

func TestSubmitAcceptsEveryOptionThatItsHelpLists(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.Write("values", "a\n")
	c.Write("graph", `{"command": "true"}`)
	job := strings.TrimSpace(c.Must("submit", "true", ":::", "a"))
	values := map[string]string{
		"N": "1", "SIZE": "1G", "DURATION": "1m", "JOB": job, "FILE": "values", "PATH": "values", "TEMPLATE": "{}", "TEXT": "x", "SEP": ",",
		"NAME": "HOME", "NAME=N": "x=1", "COMMAND": "true", "CODES": "0", "WHEN": "never", ":": ":", "n|l|r|lr": "n", "HOST:PORT": ":0", "LIST": "0",
	}
	// These options need more, or less, than a command and its values.
	rest := map[string]string{
		"--once": "true", "--graph": "graph", "--append": job + " ::: a", "--force": "--append " + job + " ::: a", "--after-each": job + " true",
		"--shell": "sh true ::: a", "--pipe": "-a values cat", "--block": "1M --pipe -a values cat", "--recstart": "x --pipe -a values cat",
		"--recend": "x --pipe -a values cat", "--remove-rec-sep": "--pipe -a values cat", "--input": "values --output {} true ::: a",
		"--rerun": "--output {} true ::: a", "--transferfile": "values true ::: a",
	}
	own, _, _ := strings.Cut(c.Must("submit", "--help"), "\nGeneral:\n")
	options := listedOption.FindAllStringSubmatch(own, -1)
	if len(options) < 50 {
		t.Fatalf("found only %d options in:\n%s", len(options), own)
	}
	for _, option := range options {
		words, special := rest[option[1]]
		if !special {
			words = values[option[2]] + " true ::: a b"
		}
		if got := c.Run(strings.Fields("submit " + option[1] + " " + words)...); got.Exit != 0 || strings.Contains(got.Stderr, "no effect") {
			t.Errorf("submit %s %s: %+v", option[1], words, got)
		}
	}
}

func TestAMistypedCommandLineIsToldWhatToType(t *testing.T) {
	t.Parallel()
	s := harness.NewShell(t)
	for line, want := range map[string]string{
		"stauts":                            `there is no command "stauts"; did you mean status?`,
		"help stauts":                       `there is no command "stauts"; did you mean status?`,
		"stop big":                          "did you mean cancel?",
		"kill 7":                            "did you mean cancel?",
		"ls":                                "did you mean status?",
		"cat a":                             "use `muster run cat ::: VALUES`",
		"./align.sh":                        "use `muster run ./align.sh ::: VALUES`",
		"frobnicate big":                    "`muster --help` lists the commands",
		"logs big 2":                        "`muster logs JOB --task 2`",
		"simulate":                          "`muster simulate` needs a workload's file",
		"replay a b":                        "`muster replay` did not expect \"b\"",
		"run --jobs":                        "--jobs needs a value; write --jobs N",
		"run --mem 4X true":                 `--mem cannot be "4X"; use a size such as 512M or 4G`,
		"run -j x true":                     `-j (--jobs) cannot be "x"; give a number`,
		"run --tag=x true":                  `--tag cannot be "x"; it needs no value`,
		"run --foo true":                    "`muster run` has no option --foo; see `muster run --help`",
		"run -Z true":                       "`muster run` has no option -Z",
		"status --stat failed":              "did you mean --state?",
		"status --after big":                `--after needs a whole number, not "big"`,
		"status --after -1":                 `--after cannot be "-1"; use a whole number`,
		"executor --lifetime 4":             `--lifetime cannot be "4"; use a number and a unit`,
		"executor --resource x=y":           "use NAME=N with a whole number",
		"executor --gpus 0 --gpu-ids 1":     "--gpus cannot go with --gpu-ids; leave one out",
		"launch slurm --srun --walltime 1h": "--srun cannot go with --walltime",
		"launch slurm -p batch":             "has no option -p; options for sbatch go after --",
		"launch slurm --max-workers x":      `--max-workers needs a whole number, not "x"`,
	} {
		if got := s.Run(strings.Fields(line)...); got.Exit != 255 || !strings.Contains(got.Stderr, want) || strings.Count(got.Stderr, "\n") != 1 {
			t.Errorf("muster %s: got %+v, want %q", line, got, want)
		}
	}
}
