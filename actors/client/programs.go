package client

import (
	"os/exec"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxPrograms bounds the names of one command that are looked up.
const maxPrograms = 16

// pathChangers are commands after which a name may mean something else than PATH says at the start.
var pathChangers = []string{".", "source", "eval", "module", "ml", "conda", "mamba", "micromamba", "spack", "nvm"}

// findPrograms returns where this process's PATH finds the programs that the command names. It returns
// nothing for a command that is given a PATH, since the user has then chosen.
func (c *Command) findPrograms() (paths []string) {
	if slices.ContainsFunc(c.Env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") }) {
		return nil
	}
	for _, name := range c.programNames() {
		if path, err := exec.LookPath(name); err == nil && !strings.Contains(name, "/") {
			paths = append(paths, path)
		}
	}
	return paths
}

// programNames lists the first words of the command's simple commands, up to where it may change what they mean.
func (c *Command) programNames() (names []string) {
	if c.Quote {
		return c.Words[:min(len(c.Words), 1)]
	}
	script, err := syntax.NewParser().Parse(strings.NewReader(strings.Join(c.Words, " ")), "")
	if err != nil {
		return nil // a placeholder can make it so, and the names are only for advice
	}
	for node := range syntax.Preorder(script) {
		switch node := node.(type) {
		case *syntax.FuncDecl:
			return names
		case *syntax.Assign:
			if setsPath(node) {
				return names
			}
		case *syntax.CallExpr:
			if len(node.Args) == 0 {
				continue
			}
			name := node.Args[0].Lit()
			if slices.ContainsFunc(node.Assigns, setsPath) || slices.Contains(pathChangers, name) || len(names) == maxPrograms {
				return names
			}
			if name != "" && name != c.Replace && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func setsPath(a *syntax.Assign) bool { return a.Name != nil && a.Name.Value == "PATH" }
