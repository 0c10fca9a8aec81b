package template

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// callFacts is what a command's words say about each of its arguments. It is worked out once for all of them.
type callFacts struct {
	// args leave out a leading `command` or `builtin`, and command is the text of the first.
	args    []*syntax.Word
	command string
	// afterV has the words that follow -v, which name a variable.
	afterV map[*syntax.Word]bool
}

func (s *analyzer) callOf(call *syntax.CallExpr) *callFacts {
	if known := s.calls[call]; known != nil {
		return known
	}
	args := call.Args
	for len(args) > 1 && (args[0].Lit() == "command" || args[0].Lit() == "builtin") {
		args = args[1:]
	}
	facts := &callFacts{args: args, command: args[0].Lit(), afterV: map[*syntax.Word]bool{}}
	for i, arg := range args[1:] {
		if args[i].Lit() == "-v" {
			facts.afterV[arg] = true
		}
	}
	s.calls[call] = facts
	return facts
}

func (s *analyzer) applyArgument(f *frame, call *callFacts, word *syntax.Word) {
	f.argument = true
	switch call.command {
	case "let":
		if word.Pos().After(call.args[0].Pos()) {
			f.require(integer)
		}
	case "read", "unset", "mapfile", "readarray", "getopts", "wait", "declare", "typeset", "local":
		f.require(inert)
	case "printf", "test", "[":
		if call.afterV[word] {
			f.require(inert)
		}
		f.stored = f.stored || len(call.args) > 2 && call.afterV[call.args[2]]
	default:
		f.stored = f.stored || call.command == "set" || s.functions[call.command]
	}
}

// optionsOf returns those letters among a declaration's options that change how its values are read.
func (s *analyzer) optionsOf(decl *syntax.DeclClause) string {
	options, known := s.options[decl]
	if known {
		return options
	}
	for _, arg := range decl.Args {
		if arg.Name != nil || arg.Value == nil || !strings.HasPrefix(arg.Value.Lit(), "-") {
			continue
		}
		for _, letter := range []string{"a", "A", "i", "n"} {
			if strings.Contains(arg.Value.Lit(), letter) && !strings.Contains(options, letter) {
				options += letter
			}
		}
	}
	s.options[decl] = options
	return options
}

func (s *analyzer) applyDeclaration(f *frame, decl *syntax.DeclClause) {
	assign, ok := f.node.(*syntax.Assign)
	if !ok {
		return
	}
	options := s.optionsOf(decl)
	if assign.Name != nil && strings.Contains(options, "A") {
		s.dictionary[assign.Name.Value] = true
	}
	s.evaluates = s.evaluates || strings.ContainsAny(options, "in")
	switch {
	case assign.Naked:
		// In `export {}` the marker parses as a name, but the value may be NAME=VALUE.
		f.node = nil
		f.argument = true
		f.require(inert)
	case strings.Contains(options, "i"):
		f.require(integer)
	case strings.ContainsAny(options, "aAn") && assign.Array == nil:
		f.require(inert)
	}
}
