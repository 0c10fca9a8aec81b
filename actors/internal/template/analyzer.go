package template

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"
)

// analyzer walks a script's tree to find the context of each marker.
type analyzer struct {
	*script
	stack       []frame
	found       map[*hole]frame
	nested      []string // the scripts given to `sh -c`
	functions   map[string]bool
	dictionary  map[string]bool // arrays whose subscripts are text
	evaluates   bool            // some variable's content is read as arithmetic or as a name
	variableUse variableUse
	variables   []string
	calls       map[*syntax.CallExpr]*callFacts
	options     map[*syntax.DeclClause]string
}

// frame is what holds for one node of the tree and, unless they change it, for its children.
type frame struct {
	shellContext
	node   syntax.Node
	stored bool // the text may end up in a variable
}

// analyze appends a context to each hole of the script. With leadIsCode, a placeholder that is the whole
// first word is the command line itself, as in GNU parallel.
func (sc *script) analyze(leadIsCode bool) *analyzer {
	s := &analyzer{
		script: sc, stack: []frame{{}}, found: map[*hole]frame{},
		functions: map[string]bool{}, dictionary: map[string]bool{},
		calls: map[*syntax.CallExpr]*callFacts{}, options: map[*syntax.DeclClause]string{},
	}
	syntax.Walk(sc.tree, s.visit)
	for h, at := range sc.in(sc.source) {
		if f, ok := s.found[h]; ok {
			h.contexts = append(h.contexts, s.finish(f, sc.source[:at.start], sc.source[at.end:], leadIsCode))
		}
	}
	for _, text := range s.nested {
		s.analyzeNested(text)
	}
	s.variables = s.variableUse.inherited()
	return s
}

// finish adds what the text around a marker says.
func (s *analyzer) finish(f frame, before, after string, leadIsCode bool) shellContext {
	if f.demand == anyText && f.stored && s.evaluates {
		f.demand = inert
	}
	if f.quoting == bare && f.demand == anyText && f.argument {
		ends := after == "" || startsWithAny(after, " \t\n;|&<>")
		switch {
		case leadIsCode && ends && strings.TrimRightFunc(before, unicode.IsSpace) == "":
			f.demand = code
		case strings.HasSuffix(before, " ~") && (ends || after[0] == '/'):
			f.demand = name
		}
	}
	f.fragile = f.fragile || f.quoting == ansi || f.quoting == bare && startsWithAny(after, "<>")
	f.absorbBackslashes(before)
	return f.shellContext
}

func startsWithAny(text, chars string) bool {
	return text != "" && strings.IndexByte(chars, text[0]) >= 0
}

func (s *analyzer) analyzeNested(text string) {
	inner, err := s.parse(text)
	if err != nil {
		for h := range s.in(text) {
			h.contexts = append(h.contexts, shellContext{demand: plainText})
		}
		return
	}
	for _, variable := range inner.analyze(true).variables {
		s.variableUse.read(variable)
	}
}

func (s *analyzer) visit(n syntax.Node) bool {
	parent := s.stack[len(s.stack)-1]
	if n == nil {
		s.stack = s.stack[:len(s.stack)-1]
		s.variableUse.leave(parent.node)
		return true
	}
	f := parent
	f.node = n
	s.applyRole(&f, parent.node)
	s.applyKind(&f)
	s.stack = append(s.stack, f)
	return true
}

// require raises a frame's demand. Nothing lowers it but a new command.
func (f *frame) require(d demand) { f.demand = max(f.demand, d) }

// applyRole adjusts a frame for the part that its node plays in its parent.
func (s *analyzer) applyRole(f *frame, parent syntax.Node) {
	switch p := parent.(type) {
	case *syntax.CallExpr:
		if word, ok := f.node.(*syntax.Word); ok {
			s.applyArgument(f, s.callOf(p), word)
		}
	case *syntax.DeclClause:
		s.applyDeclaration(f, p)
	case *syntax.Assign:
		f.stored = true
		switch f.node {
		case p.Name:
			f.require(name)
		case p.Index:
			s.applySubscript(f, p.Name)
		}
	case *syntax.ArrayElem:
		if f.argument = f.node != p.Index; !f.argument {
			assign, _ := s.stack[len(s.stack)-3].node.(*syntax.Assign) // above the ArrayExpr
			s.applySubscript(f, assign.Name)
		}
	case *syntax.WordIter:
		if f.argument, f.stored = true, true; f.node == p.Name {
			f.require(name)
		}
	case *syntax.FuncDecl:
		if f.node != p.Body {
			f.require(name)
		}
	case *syntax.Redirect:
		applyRedirect(f, p)
	case *syntax.ParamExp:
		s.applyParameter(f, p)
	case *syntax.BinaryTest:
		switch p.Op {
		case syntax.TsEql, syntax.TsNeq, syntax.TsLeq, syntax.TsGeq, syntax.TsLss, syntax.TsGtr:
			f.require(integer)
		default:
			f.fragile = true // a dot or a plus may be read as a pattern
		}
	case *syntax.UnaryTest:
		if p.Op == syntax.TsVarSet || p.Op == syntax.TsRefVar {
			f.require(inert)
		}
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		f.require(integer)
	}
}

// applyKind adjusts a frame for what its node is, and records the markers in the node's own text.
func (s *analyzer) applyKind(f *frame) {
	switch n := f.node.(type) {
	case *syntax.CmdSubst:
		f.shellContext = shellContext{backquotes: f.backquotes, heredocEnd: f.heredocEnd}
		if n.Backquotes {
			f.backquotes++
		}
	case *syntax.ProcSubst:
		f.shellContext = shellContext{backquotes: f.backquotes, heredocEnd: f.heredocEnd}
	case *syntax.FuncDecl:
		if n.Name != nil {
			s.functions[n.Name.Value] = true
		}
	case *syntax.CallExpr:
		if word := nestedScript(n); word != nil {
			s.nested = append(s.nested, staticText(word))
		}
	case *syntax.DblQuoted:
		f.quoting = double
	case *syntax.SglQuoted:
		if n.Dollar {
			f.quoting = ansi
		} else if f.quoting != operand || !s.inDefaultValue() {
			f.quoting = single
		}
		s.record(*f, n.Value)
	case *syntax.Comment:
		s.record(frame{shellContext: shellContext{quoting: comment, backquotes: f.backquotes, heredocEnd: f.heredocEnd}}, n.Text)
	case *syntax.Lit:
		s.record(*f, n.Value)
		if f.quoting == bare && f.argument {
			for _, sequence := range braceSequence.FindAllString(n.Value, -1) {
				s.record(frame{shellContext: shellContext{demand: integer}}, sequence)
			}
		}
	}
}

// braceSequence matches the likes of {1..9}, which the shell expands before any variable.
var braceSequence = regexp.MustCompile(`\{-?\w+(\.\.-?\w+){1,2}\}`)

func (s *analyzer) record(f frame, text string) {
	for h := range s.in(text) {
		s.found[h] = f
	}
	if f.demand == integer {
		for _, word := range strings.FieldsFunc(s.pattern.ReplaceAllString(text, "0"), isNotInName) {
			if syntax.ValidName(word) {
				s.evaluates = true
				s.variableUse.read(word)
			}
		}
	}
}

func isNotInName(r rune) bool { return r != '#' && !isName(string(r)) }

// inDefaultValue reports whether the node being entered is in the likes of ${x:-...}. When that
// is itself quoted, single quotes in it are ordinary characters.
func (s *analyzer) inDefaultValue() bool {
	p, ok := s.stack[len(s.stack)-2].node.(*syntax.ParamExp)
	return ok && p.Exp != nil && strings.ContainsAny(p.Exp.Op.String(), "-=+?")
}

func (s *analyzer) applySubscript(f *frame, array *syntax.Lit) {
	if array != nil && s.dictionary[array.Value] {
		f.fragile = true
		f.require(inert)
	} else {
		f.require(integer)
	}
}

func applyRedirect(f *frame, r *syntax.Redirect) {
	f.stored = r.Hdoc != nil || r.Op == syntax.WordHdoc
	switch {
	case f.node == r.Hdoc:
		var quoted bool
		if f.heredocEnd, quoted = delimiter(r); quoted {
			f.quoting = rawHeredoc
		} else {
			f.quoting = heredoc
		}
	case f.node == r.N || r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc:
		f.require(name)
	case r.Op == syntax.DplOut:
		f.require(plainText)
	}
}

func (s *analyzer) applyParameter(f *frame, p *syntax.ParamExp) {
	switch {
	case f.node == p.Param:
		variable, _, _ := strings.Cut(p.Param.Value, s.prefix)
		if p.Short && variable != "" {
			f.fragile = true // $dir{} is $dir and then the value
		} else {
			f.require(name)
		}
		s.variableUse.read(variable)
		s.evaluates = s.evaluates || p.Excl || f.demand == integer && !p.Length
	case f.node == p.Index:
		if f.quoting != bare {
			f.quoting = operand
		}
		s.applySubscript(f, p.Param)
	case p.Slice != nil:
		f.require(integer)
	default:
		if f.argument, f.fragile, f.stored = false, true, true; f.quoting != bare {
			f.quoting = operand
		}
	}
}

var shells = []string{"sh", "bash", "dash", "ash", "ksh", "zsh"}

// nestedScript finds the script in `sh -c SCRIPT`, also behind a command such as env, sudo or xargs.
func nestedScript(call *syntax.CallExpr) *syntax.Word {
	inShell, runs := false, false
	for i := 0; i < len(call.Args); i++ {
		switch text := staticText(call.Args[i]); {
		case inShell && len(text) > 1 && (text[0] == '-' || text[0] == '+'):
			if text[1] != '-' {
				runs = runs || strings.Contains(text, "c")
				i += strings.Count(text, "o") + strings.Count(text, "O") // each takes an option's name
			}
		case runs:
			return call.Args[i]
		default:
			inShell = slices.Contains(shells, filepath.Base(text))
		}
	}
	return nil
}
