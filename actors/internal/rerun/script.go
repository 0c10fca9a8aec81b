package rerun

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Surroundings is what a script needs beyond its task's command.
type Surroundings struct {
	// Comments head the script, a line each. They must hold no text of a user's.
	Comments []string
	// Env has the variables that muster sets, as NAME=VALUE. They override the job's.
	Env []string
	// Stdin writes the task's standard input. It is nil if there is none.
	Stdin func(io.Writer) error
}

// specialVariables mean something to bash, which refuses to set some and evaluates the values of others.
// So does any name that starts with BASH.
var specialVariables = strings.Fields(`_ DIRSTACK EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME GROUPS HISTCMD LINENO MAILCHECK
	OPTIND PIPESTATUS POSIXLY_CORRECT PPID RANDOM SECONDS SHELLOPTS SRANDOM UID`)

// maxLineBytes keeps a command within the 128 KiB that Linux allows one argument.
const maxLineBytes = 120 << 10

// WriteScript writes bash that runs the task, and exits as the task does.
func (t *Task) WriteScript(to io.Writer, around Surroundings) error {
	s := script{bufio.NewWriter(to)}
	s.line("#!/usr/bin/env bash")
	for _, comment := range around.Comments {
		s.line("# %s", comment)
	}
	// The subshell leaves a shell into which this is pasted as it was. Nor does it run if it is cut short.
	s.line("(")
	s.line("cd %s || exit", quote(t.Dir))
	if mask := t.command.Umask; mask != nil {
		s.line("umask %03o", mask.Bits&0o777)
	}
	words := t.shellCommand(s.export(slices.Concat(t.command.Env, around.Env)))
	for _, path := range slices.Concat(t.returns, t.Outputs) {
		s.makeFolderOf(within(t.Dir, path))
	}
	outputs := t.outputs()
	for _, out := range outputs {
		words += s.redirect(out)
	}
	if t.Stderr != "" && t.Stderr == t.Stdout {
		words += " 2>&1"
	}
	if around.Stdin == nil {
		s.line("%s </dev/null", words)
	} else if err := s.feed(words, around.Stdin); err != nil {
		return err
	}
	s.publish(outputs, t.command.OkExits)
	s.line(")")
	return s.Flush()
}

// shellCommand starts the task's shell, with the variables that could not be exported.
func (t *Task) shellCommand(env []string) string {
	shell := cmp.Or(t.command.Shell, "bash")
	words := t.template.ShellWords(shell, t.values)[1:]
	if len(t.Line) <= maxLineBytes { // it means the same, and is easier to read and to edit
		words = append(words[:slices.Index(words, "--")+1], t.Line, filepath.Base(shell))
	}
	program := quote(shell)
	if strings.Contains(shell, "/") {
		program = quote(within(t.command.Dir, shell))
	} else if slices.ContainsFunc(t.command.Env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") }) {
		program = `"$(PATH=$PATH:/usr/local/bin:/usr/bin:/bin type -P ` + program + `)"` // as an executor looks for it
	}
	if len(env) > 0 {
		program = "/usr/bin/env -- " + quoteAll(env) + " " + program
	}
	return program + " " + quoteAll(words)
}

// script is a script being written. Its writer keeps the first error for Flush.
// It calls tools with `command -p`, since the job may have sent any PATH.
type script struct{ *bufio.Writer }

func (s script) line(format string, args ...any) { fmt.Fprintf(s, format+"\n", args...) }

// export sets the variables that bash can, and returns the others, such as exported functions.
func (s script) export(entries []string) (others []string) {
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case name == "PWD": // an executor replaces it too
		case syntax.ValidName(name) && !strings.HasPrefix(name, "BASH") && !slices.Contains(specialVariables, name):
			s.line("export %s=%s", name, quote(value))
		default:
			others = append(others, entry)
		}
	}
	return others
}

func (s script) makeFolderOf(path string) {
	s.line("command -p mkdir -p %s || exit", quote(filepath.Dir(path)))
}

// output is a file that takes a stream. The script's variable has the name under which it is written.
type output struct{ operator, variable, path string }

func (t *Task) outputs() (outputs []output) {
	if t.Stdout != "" {
		outputs = append(outputs, output{">", "_muster_stdout", t.Stdout})
	}
	if t.Stderr != "" && t.Stderr != t.Stdout {
		outputs = append(outputs, output{"2>", "_muster_stderr", t.Stderr})
	}
	return outputs
}

// redirect prepares an output and returns its redirection. As on an executor, a regular file is written
// under another name, so that a failure does not cost the output of an earlier success.
func (s script) redirect(out output) string {
	s.makeFolderOf(out.path)
	s.line("%s=%s", out.variable, quote(out.path))
	s.line(`[[ -e $%s && ! -f $%[1]s ]] || %[1]s+=.partial-$$`, out.variable)
	return fmt.Sprintf(` %s"$%s"`, out.operator, out.variable)
}

// publish gives the outputs their names if the command has succeeded.
func (s script) publish(outputs []output, okExits []int32) {
	if len(outputs) == 0 {
		return
	}
	var codes []string
	for _, code := range okExits {
		codes = append(codes, strconv.Itoa(int(code)))
	}
	s.line("_muster_exit=$?")
	for _, out := range outputs {
		s.line(`[[ -f $%s ]] && case $_muster_exit in`, out.variable)
		s.line(`  %s) command -p mv -f "$%s" %s || exit ;;`, cmp.Or(strings.Join(codes, "|"), "0"), out.variable, quote(out.path))
		s.line(`  *) printf 'the task failed, so its output stays in %%q\n' "$%s" >&2 ;;`, out.variable)
		s.line("esac")
	}
	s.line("exit $_muster_exit")
}

// feed pipes the task's input into its command. Base64 carries any bytes, and cannot end the here-document.
func (s script) feed(command string, stdin func(io.Writer) error) error {
	s.line("command -p base64 --decode <<'END_OF_INPUT' | %s", command)
	encoder := base64.NewEncoder(base64.StdEncoding, &lineBreaker{to: s.Writer})
	if err := stdin(encoder); err != nil {
		return err
	}
	err := encoder.Close()
	s.line("\nEND_OF_INPUT")
	return err
}

// lineBreaker breaks text into lines.
type lineBreaker struct {
	to     *bufio.Writer
	column int
}

func (f *lineBreaker) Write(text []byte) (int, error) {
	const width = 76
	for i, b := range text {
		if f.column == width {
			_ = f.to.WriteByte('\n') // the next write repeats the error
			f.column = 0
		}
		if err := f.to.WriteByte(b); err != nil {
			return i, err
		}
		f.column++
	}
	return len(text), nil
}
