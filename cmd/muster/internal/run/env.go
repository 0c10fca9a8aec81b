package run

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"
)

// functionPrefix and functionSuffix surround the name under which bash exports a function.
const functionPrefix, functionSuffix = "BASH_FUNC_", "%%"

// ownToHost reports whether a variable describes this session or machine, so that `--env all`
// would do harm by carrying it elsewhere.
func ownToHost(name string) bool {
	return slices.Contains([]string{"_", "PWD", "OLDPWD", "SHLVL", "HOSTNAME", "TMPDIR", "DISPLAY", "XDG_RUNTIME_DIR", "CUDA_VISIBLE_DEVICES"}, name) ||
		name == "ROCR_VISIBLE_DEVICES" || name == "HIP_VISIBLE_DEVICES" ||
		strings.HasPrefix(name, "MUSTER_") || strings.HasPrefix(name, "SSH_")
}

// resolveEnv turns the values of --env into NAME=VALUE entries, and lists the names that are not set.
func resolveEnv(requests []string) (entries, unset []string, err error) {
	for _, request := range requests {
		if name, _, hasValue := strings.Cut(request, "="); hasValue {
			if name == "" {
				return nil, nil, fmt.Errorf("--env %q has no name; give NAME, NAME=VALUE or all", request)
			}
			entries = append(entries, request)
			continue
		}
		for name := range strings.SplitSeq(request, ",") {
			found := lookUp(name)
			if len(found) == 0 {
				unset = append(unset, name)
			}
			entries = append(entries, found...)
		}
	}
	return lastOfEach(entries), unset, nil
}

// Variables is resolveEnv for a command that changes a job, where a name that is not set is a mistake.
func Variables(requests []string) ([]string, error) {
	entries, unset, err := resolveEnv(requests)
	if len(unset) > 0 {
		return nil, fmt.Errorf("--env %s: no such variable or function is exported here; give NAME=VALUE, or --unset env:%[1]s", unset[0])
	}
	return entries, err
}

func lookUp(name string) (entries []string) {
	if name == "all" || name == "_" {
		return slices.DeleteFunc(os.Environ(), func(entry string) bool { return ownToHost(nameOf(entry)) })
	}
	for _, key := range []string{name, functionPrefix + name + functionSuffix} {
		if value, ok := os.LookupEnv(key); ok {
			entries = append(entries, key+"="+value)
		}
	}
	return entries
}

func nameOf(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return name
}

func lastOfEach(entries []string) []string {
	seen := map[string]bool{}
	var kept []string
	for _, entry := range slices.Backward(entries) {
		if name := nameOf(entry); !seen[name] {
			seen[name], kept = true, append(kept, entry)
		}
	}
	slices.Reverse(kept)
	return kept
}

// unsent lists the variables and exported functions that a command uses and that are set here,
// but not among the entries sent with it.
func unsent(variables, words, sent []string) []string {
	covered := make(map[string]bool, len(sent)) // sent, or listed already
	for _, entry := range sent {
		covered[nameOf(entry)] = true
	}
	isUnsent := func(key string) bool {
		_, set := os.LookupEnv(key)
		first := set && !covered[key]
		covered[key] = true
		return first
	}
	var names []string
	for _, name := range variables {
		// An executor has its own value for these, and that is the one that a task wants.
		if isUnsent(name) && !ownToHost(name) && !slices.Contains([]string{"HOME", "PATH", "USER", "SHELL"}, name) {
			names = append(names, name)
		}
	}
	apart := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(";|&()`\"'", r) }
	for word := range strings.FieldsFuncSeq(strings.Join(words, " "), apart) {
		if isUnsent(functionPrefix+word+functionSuffix) && !slices.Contains(names, word) {
			names = append(names, word)
		}
	}
	return names
}
