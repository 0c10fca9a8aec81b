package control

import (
	"slices"
	"strings"
)

// withVariables returns env with entries of the form NAME=VALUE added. As with withoutVariable, each replaces the
// earlier variable or shell function of its name.
func withVariables(env, entries []string) []string {
	replaced := make(map[string]bool, 2*len(entries))
	var kept []string
	for i, entry := range slices.Backward(slices.Concat(env, entries)) {
		name, _, _ := strings.Cut(entry, "=")
		if !replaced[name] {
			kept = append(kept, entry)
		}
		if i >= len(env) {
			replaced[name], replaced["BASH_FUNC_"+name+"%%"] = true, true
		}
	}
	slices.Reverse(kept)
	return kept
}
