package runner

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/executor/internal/proctree"
	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/actors/internal/template"
)

// shellWords are bash's builtins and keywords. Some have a program of the same name that behaves differently.
var shellWords = strings.Fields(`. : [ alias bg bind break builtin caller cd command compgen complete compopt
	continue declare dirs disown echo enable eval exec exit export false fc fg getopts hash help history jobs
	kill let local logout mapfile popd printf pushd pwd read readarray readonly return set shift shopt source
	suspend test times trap true type typeset ulimit umask unalias unset wait
	case coproc do done elif else esac fi for function if in select then time until while`)

// shellSettings are the variables with which bash runs even plain words differently.
var shellSettings = strings.Fields(`BASH_ENV SHELLOPTS BASHOPTS BASH_COMPAT POSIXLY_CORRECT POSIX_PEDANTIC EXECIGNORE`)

// systemPath is searched for the shell when the job's PATH lacks one.
const systemPath = "/usr/local/bin:/usr/bin:/bin"

// Program is a command ready to be started many times, from any goroutine.
type Program struct {
	runner *Runner
	cmd    *template.Command
	env    environment
	dir    string
	shell  func() (string, error) // looked up when first needed
	// shellIsSet is true if the environment has one of shellSettings.
	shellIsSet bool
	paths      sync.Map // a program's name to its path; empty if it needs the shell
}

// Prepare readies a job's command. env is the whole environment; an empty dir is the current folder.
//
// From here on, signals that this process ignores are caught and dropped instead, so that tasks
// start with default handling; signal.Ignored no longer reports them.
func (r *Runner) Prepare(cmd *template.Command, env []string, dir string) (*Program, error) {
	stopIgnoringSignals()
	p := &Program{runner: r, cmd: cmd, env: newEnvironment(env), dir: dir}
	if dir != "" {
		p.env = p.env.with([]string{workingFolder(dir)})
	}
	p.shellIsSet = slices.ContainsFunc(p.env.entries, concernsShell)
	p.shell = shortage.Once(p.findShell)
	if cmd.Shell() != "" {
		if _, err := p.shell(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func workingFolder(dir string) string {
	absolute, _ := filepath.Abs(dir) // a shell works out a PWD that is empty
	return "PWD=" + absolute
}

func (p *Program) findShell() (string, error) {
	names := []string{"bash", "sh"}
	if chosen := p.cmd.Shell(); strings.Contains(chosen, "/") {
		if !filepath.IsAbs(chosen) {
			chosen, _ = filepath.Abs(filepath.Join(p.dir, chosen)) // if empty, it fails below
		}
		if found, err := isExecutable(chosen); err != nil {
			return "", err
		} else if !found {
			return "", fmt.Errorf("the shell %s is not an executable file: choose another with --shell", p.cmd.Shell())
		}
		return chosen, nil
	} else if chosen != "" {
		names = []string{chosen}
	}
	folders := slices.DeleteFunc(filepath.SplitList(p.env.get("PATH")+":"+systemPath), func(folder string) bool {
		return !filepath.IsAbs(folder)
	})
	for _, name := range names {
		if path, err := lookUp(name, folders); path != "" || err != nil {
			return path, err
		}
	}
	return "", fmt.Errorf("no shell named %s is in PATH: install one, or choose another with --shell", strings.Join(names, " or "))
}

// concernsShell also accepts an entry with a NUL byte, for which starting the shell gives the error.
func concernsShell(entry string) bool {
	return slices.Contains(shellSettings, nameOf(entry)) && entry != "BASH_ENV=" || strings.IndexByte(entry, 0) >= 0
}

// needsShell reports whether the environment sends every command to the shell, however simple.
func (p *Program) needsShell(taskEnv []string) bool {
	return p.shellIsSet || slices.ContainsFunc(taskEnv, func(entry string) bool {
		return concernsShell(entry) || strings.HasPrefix(entry, "PATH=") || strings.HasPrefix(entry, "BASH_")
	})
}

// directPath returns the file to execute for a command word, or nothing if only the shell can tell.
func (p *Program) directPath(name string) string {
	if strings.Contains(name, "/") {
		return name
	}
	if known, ok := p.paths.Load(name); ok {
		path, _ := known.(string)
		return path
	}
	if p.shellMayDefine(name) {
		p.paths.Store(name, "")
		return ""
	}
	path := p.freshPath(name)
	if path != "" { // a missing program may yet appear
		p.paths.Store(name, path)
	}
	return path
}

// freshPath is directPath with no cache, for a word that the shell does not define.
func (p *Program) freshPath(name string) string {
	if strings.Contains(name, "/") {
		return name
	}
	path, _ := lookUp(name, filepath.SplitList(p.env.get("PATH"))) // after a shortage, the shell looks for it
	return path
}

// shellMayDefine reports whether a command word may be a builtin or a function, which BASH_ENV may define.
func (p *Program) shellMayDefine(name string) bool {
	return slices.Contains(shellWords, name) || p.env.get("BASH_ENV") != "" || p.exportsFunction(name)
}

// exportsFunction looks for BASH_FUNC_name%%, or BASH_FUNC_name() as on Red Hat.
func (p *Program) exportsFunction(name string) bool {
	return p.env.get("BASH_FUNC_"+name+"%%") != "" || p.env.get("BASH_FUNC_"+name+"()") != ""
}

// Find returns the file that the tasks' PATH gives for a command word, or nothing if it has none.
// known is false if only the shell of a task can tell.
func (p *Program) Find(name string) (path string, known bool) {
	if p.shellMayDefine(name) {
		return "", false
	}
	folders := filepath.SplitList(p.env.get("PATH"))
	path, err := lookUp(name, folders)
	relative := slices.ContainsFunc(folders, func(folder string) bool { return !filepath.IsAbs(folder) })
	return path, path != "" || err == nil && !relative && len(folders) > 0
}

// lookUp returns the first executable file of a name in the folders, or nothing. It gives up at a relative
// folder, whose meaning depends on where the task runs. Its only error is a shortage.
func lookUp(name string, folders []string) (string, error) {
	for _, folder := range folders {
		if !filepath.IsAbs(folder) {
			break
		}
		path := folder + "/" + name
		if found, err := isExecutable(path); err != nil {
			return "", err
		} else if found {
			return path, nil
		}
	}
	return "", nil
}

// isExecutable fails only if a shortage keeps it from finding out.
func isExecutable(path string) (bool, error) {
	info, err := os.Stat(path)
	if err == nil {
		err = unix.Access(path, unix.X_OK)
	}
	if shortage.Is(err) {
		return false, err
	}
	return err == nil && info.Mode().IsRegular(), nil
}

// environment is a list of NAME=VALUE in which each name appears once.
type environment struct {
	entries []string
	index   map[string]int
}

func nameOf(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return name
}

// newEnvironment keeps the last entry for each name.
func newEnvironment(entries []string) environment {
	e := environment{index: make(map[string]int, len(entries))}
	for _, entry := range entries {
		name := nameOf(entry)
		if i, ok := e.index[name]; ok {
			e.entries[i] = entry
		} else if name != proctree.Variable {
			e.index[name], e.entries = len(e.entries), append(e.entries, entry)
		}
	}
	return e
}

func (e environment) with(entries []string) environment {
	return newEnvironment(slices.Concat(e.entries, entries))
}

func (e environment) get(name string) string {
	if i, ok := e.index[name]; ok {
		return strings.TrimPrefix(e.entries[i][len(name):], "=")
	}
	return ""
}

// forTask returns the task's whole environment.
func (e environment) forTask(t *Task, tag string) []string {
	entries := append(make([]string, 0, len(e.entries)+len(t.Env)+4), e.entries...)
	set := func(entry string) {
		name := nameOf(entry)
		i, ok := e.index[name]
		if !ok {
			added := slices.IndexFunc(entries[len(e.entries):], func(other string) bool { return nameOf(other) == name })
			i, ok = len(e.entries)+added, added >= 0
		}
		if ok {
			entries[i] = entry
		} else {
			entries = append(entries, entry)
		}
	}
	if t.Dir != "" {
		set(workingFolder(t.Dir))
	}
	if t.Values.Number > 0 { // scripts that were written for GNU parallel read these
		set("PARALLEL_SEQ=" + strconv.FormatUint(t.Values.Number, 10))
		set("PARALLEL_JOBSLOT=" + strconv.Itoa(t.Values.Slot))
	}
	for _, entry := range t.Env {
		set(entry)
	}
	set(tag)
	return entries
}

func (p *Program) folder(t *Task) string { return cmp.Or(t.Dir, p.dir) }
