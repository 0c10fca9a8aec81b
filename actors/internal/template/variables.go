package template

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// shellVariables are set by the shell itself, like those that start with BASH.
var shellVariables = strings.Fields(`_ EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME GROUPS HOSTNAME HOSTTYPE IFS LINENO
	MACHTYPE MAPFILE OLDPWD OPTARG OPTIND OSTYPE PIPESTATUS PPID PWD RANDOM REPLY SECONDS SHLVL SRANDOM UID`)

// variableUse follows a script in order, to find the variables that it reads before it sets them.
type variableUse struct {
	assigned map[string]bool
	unset    map[string]bool
}

func (u *variableUse) read(name string) {
	if syntax.ValidName(name) && !u.assigned[name] && !slices.Contains(shellVariables, name) && !strings.HasPrefix(name, "BASH") {
		if u.unset == nil {
			u.unset = map[string]bool{}
		}
		u.unset[name] = true
	}
}

func (u *variableUse) assign(name string) {
	if u.assigned == nil {
		u.assigned = map[string]bool{}
	}
	u.assigned[name] = true
}

// leave notes what a node has set. It runs after the node's children, so PATH=$PATH:x reads PATH.
func (u *variableUse) leave(n syntax.Node) {
	switch n := n.(type) {
	case *syntax.Assign:
		if n.Name != nil {
			if n.Append {
				u.read(n.Name.Value)
			}
			u.assign(n.Name.Value)
		}
	case *syntax.WordIter:
		u.assign(n.Name.Value)
	case *syntax.BinaryArithm:
		if target, ok := n.X.(*syntax.Word); ok && n.Op == syntax.Assgn {
			// The target looked like any other operand when it was visited.
			delete(u.unset, target.Lit())
			u.assign(target.Lit())
		}
	case *syntax.CallExpr:
		u.leaveCall(n.Args)
	}
}

func (u *variableUse) leaveCall(args []*syntax.Word) {
	if len(args) < 2 {
		return
	}
	switch args[0].Lit() {
	case "read", "mapfile", "readarray", "getopts":
		for _, arg := range args[1:] {
			u.assign(arg.Lit())
		}
	case "printf":
		if len(args) > 2 && args[1].Lit() == "-v" {
			u.assign(args[2].Lit())
		}
	}
}

func (u *variableUse) inherited() []string {
	return slices.Sorted(maps.Keys(u.unset))
}
