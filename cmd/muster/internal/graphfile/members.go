package graphfile

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// members are those that a task can have, with the most usual first.
var members = []string{
	"id", "command", "inputs", "outputs", "after", "stage", "cpus", "mem", "gpus", "timeout", "estimate", "retries", "retry-delay", "resource", "prefer",
}

// otherNames are the words that other tools have for a member. They are only suggested.
var otherNames = map[string]string{
	"name": "id", "cmd": "command", "shell": "command", "run": "command", "deps": "after", "depends": "after", "depends-on": "after",
	"dependencies": "after", "needs": "after", "parents": "after", "threads": "cpus", "cores": "cpus", "memory": "mem", "rule": "stage",
}

// inCommand says how a command can do for itself what these flags do for a job.
var inCommand = map[string]string{
	"env": "begin the command with NAME=VALUE", "workdir": "begin the command with cd", "pipefail": "begin the command with set -o pipefail",
	"stdout": "redirect the output in the command", "stderr": "redirect the output in the command",
}

// memberName reads a name as run reads a flag: in any case, and with _ for -.
func (o *Options) memberName(spelled []byte) (string, error) {
	for _, name := range members {
		if name == string(spelled) {
			return name, nil
		}
	}
	name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(string(spelled))), "_", "-")
	switch {
	case slices.Contains(members, name):
		return name, nil
	case name == "input" || name == "output": // as the flags are called
		return name + "s", nil
	case inCommand[name] != "":
		return "", fmt.Errorf("a task of a graph cannot have %q; %s", spelled, inCommand[name])
	case otherNames[name] != "":
		return "", fmt.Errorf("there is no member %q; did you mean %q?", spelled, otherNames[name])
	case o.IsFlag(name):
		return "", fmt.Errorf("a task of a graph cannot have %q; --%s is an option of the whole job", spelled, name)
	}
	if near := nearest(name, slices.Values(members)); near != "" {
		return "", fmt.Errorf("there is no member %q; did you mean %q?", spelled, near)
	}
	return "", fmt.Errorf("there is no member %q; a task can have %s", spelled, strings.Join(members, ", "))
}

// nearest returns the word that a typed one most likely stands for, or "". That is one which differs
// only in case or in the spaces around it, or else in at most two neighbouring characters. Unlike
// an edit distance, this is quick enough for millions of ids.
func nearest(typed string, words iter.Seq[string]) (best string) {
	typed = strings.TrimSpace(typed)
	fewest := min(5, len(typed)) // characters that differ, in both words together
	for word := range words {
		if strings.EqualFold(typed, strings.TrimSpace(word)) {
			return word
		}
		a, b := typed, word
		for a != "" && b != "" && a[0] == b[0] {
			a, b = a[1:], b[1:]
		}
		for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
			a, b = a[:len(a)-1], b[:len(b)-1]
		}
		if max(len(a), len(b)) <= 2 && len(a)+len(b) < fewest {
			best, fewest = word, len(a)+len(b)
		}
	}
	return best
}
