package uptodate

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// incidental variables say where and when a task happens to run. They differ from run to run, so a
// command that names one would never be up to date.
var incidental = strings.Fields(`_ PWD OLDPWD SHLVL HOSTNAME CUDA_VISIBLE_DEVICES PARALLEL_JOBSLOT
	MUSTER_JOB MUSTER_ATTEMPT MUSTER_HOST MUSTER_EXECUTOR`)

// variables is the environment of a job's tasks.
type variables struct {
	values map[string]string
	// functions holds the text of each function that bash has exported, by its name.
	functions map[string]string
	// sent stands for the variables that the job brings along, all of which count.
	sent digest
}

func newVariables(environ, sent []string) *variables {
	v := &variables{values: map[string]string{}, functions: map[string]string{}}
	own := map[string]string{}
	for i, entry := range slices.Concat(environ, sent) {
		name, value, _ := strings.Cut(entry, "=")
		if i >= len(environ) {
			own[name] = entry
		}
		if function, ok := strings.CutPrefix(name, "BASH_FUNC_"); ok {
			v.functions[strings.TrimRight(function, "%()")] = value
		} else if !slices.Contains(incidental, name) {
			v.values[name] = value
		}
	}
	v.sent = digestOf(slices.Sorted(maps.Values(own))...)
	return v
}

// digestFor covers the sent variables, and those that a command line names, itself or in an exported
// function that it calls. It does not parse the line, which would cost more than the rest of the check. So
// it also takes '$X' in quotes for a variable, which at worst runs a task when X has changed.
func (v *variables) digestFor(line string, number uint64) digest {
	if len(v.functions) == 0 && !strings.ContainsAny(line, "$(") {
		return v.sent
	}
	named := map[string]string{}
	v.collect(line, number, named)
	if len(named) == 0 {
		return v.sent
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(named)) {
		parts = append(parts, name, named[name])
	}
	return v.sent ^ digestOf(parts...)
}

func (v *variables) collect(text string, number uint64, named map[string]string) {
	arithmetic := strings.Contains(text, "((") // there a name needs no $
	for end := 0; end < len(text); end++ {
		start := end
		for end < len(text) && inName(text[end]) {
			end++
		}
		if end == start || !arithmetic && !endsInDollar(text[:start]) {
			continue
		}
		if name := text[start:end]; name == "MUSTER_TASK" || name == "PARALLEL_SEQ" {
			named[name] = strconv.FormatUint(number, 10)
		} else if value, set := v.values[name]; set {
			named[name] = value
		}
	}
	if len(v.functions) == 0 {
		return
	}
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(" \t\n;|&()<>`\"'", r) }) {
		if body, defined := v.functions[word]; defined && named[word+"()"] == "" && body != "" {
			named[word+"()"] = body
			v.collect(body, number, named)
		}
	}
}

func inName(c byte) bool {
	return c == '_' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

// endsInDollar reports whether a name after this text is that of a variable, as in $X, ${X} and ${#X}.
func endsInDollar(text string) bool {
	return strings.HasSuffix(text, "$") || strings.HasSuffix(text, "${") || strings.HasSuffix(text, "${#") || strings.HasSuffix(text, "${!")
}
