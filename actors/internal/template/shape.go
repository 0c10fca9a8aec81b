package template

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A shape is a template that is simple enough to run with no shell: pipelines joined by &&, whose commands
// have only plain words, placeholders and common redirections. Any other template has a nil shape.
type shape [][]simpleShape

// simpleShape is a Simple before its placeholders are filled.
type simpleShape struct {
	words     []segment
	redirects []redirectShape
}

type redirectShape struct {
	Redirect
	path segment
}

// expanding are the characters with which a shell may turn an unquoted word into something else.
const expanding = "*?[{~\\"

var stderrToStdout = redirectShape{Redirect: Redirect{Descriptor: 2, Mode: Duplicate, Source: 1}}

// shapeReader walks a script's tree. Each method reports false when it meets something that needs a shell.
type shapeReader struct {
	*script
	repeat bool
	shape  shape
}

func (sc *script) shape(repeat bool) shape {
	r := shapeReader{script: sc, repeat: repeat}
	if len(sc.tree.Stmts) != 1 || sc.masked || !r.readList(sc.tree.Stmts[0]) {
		return nil
	}
	return r.shape
}

// isPlain reports whether the shape is one command with no redirection.
func (s shape) isPlain() bool { return len(s) == 1 && len(s[0]) == 1 && len(s[0][0].redirects) == 0 }

func isOrdinary(stmt *syntax.Stmt) bool {
	return !stmt.Negated && !stmt.Background && !stmt.Coprocess
}

func (r *shapeReader) readList(stmt *syntax.Stmt) bool {
	if both, ok := stmt.Cmd.(*syntax.BinaryCmd); ok && both.Op == syntax.AndStmt {
		return isOrdinary(stmt) && len(stmt.Redirs) == 0 && r.readList(both.X) && r.readList(both.Y)
	}
	r.shape = append(r.shape, nil)
	return r.readPipeline(stmt)
}

func (r *shapeReader) readPipeline(stmt *syntax.Stmt) bool {
	if !isOrdinary(stmt) {
		return false
	}
	switch cmd := stmt.Cmd.(type) {
	case *syntax.CallExpr:
		return r.readSimple(cmd, stmt.Redirs)
	case *syntax.BinaryCmd:
		if cmd.Op != syntax.Pipe && cmd.Op != syntax.PipeAll || len(stmt.Redirs) > 0 || !r.readPipeline(cmd.X) {
			return false
		}
		if cmd.Op == syntax.PipeAll {
			r.addRedirect(stderrToStdout)
		}
		return r.readPipeline(cmd.Y)
	}
	return false
}

func (r *shapeReader) readSimple(call *syntax.CallExpr, redirects []*syntax.Redirect) bool {
	if len(call.Assigns) > 0 {
		return false
	}
	words := make([]segment, len(call.Args))
	for i, word := range call.Args {
		if !appendPlainParts(&words[i], word.Parts, expanding, r.markers) {
			return false
		}
		words[i].repeat = r.repeat && r.repeats(word)
	}
	pipeline := &r.shape[len(r.shape)-1]
	*pipeline = append(*pipeline, simpleShape{words: words})
	for _, redirect := range redirects {
		if !r.readRedirect(redirect) {
			return false
		}
	}
	return true
}

// redirections are the operators that need no shell, each with the number that may stand before it.
var redirections = map[string]Redirect{
	"<": {Mode: Read}, "0<": {Mode: Read},
	">": {Descriptor: 1, Mode: Write}, "1>": {Descriptor: 1, Mode: Write}, "2>": {Descriptor: 2, Mode: Write},
	">>": {Descriptor: 1, Mode: Append}, "1>>": {Descriptor: 1, Mode: Append}, "2>>": {Descriptor: 2, Mode: Append},
	"&>": {Descriptor: 1, Mode: Write}, "&>>": {Descriptor: 1, Mode: Append},
	">&": {Descriptor: 1, Mode: Duplicate}, "1>&": {Descriptor: 1, Mode: Duplicate}, "2>&": {Descriptor: 2, Mode: Duplicate},
}

func (r *shapeReader) readRedirect(redirect *syntax.Redirect) bool {
	operator := redirect.Op.String()
	if redirect.N != nil {
		operator = redirect.N.Value + operator
	}
	known, ok := redirections[operator]
	// In >1>f, bash reads the 1 as part of the second redirection.
	if end := spanOf(redirect.Word).end; !ok || end > len(r.source) || startsWithAny(r.source[end:], "<>") {
		return false
	}
	added := redirectShape{Redirect: known}
	if known.Mode == Duplicate {
		source := redirect.Word.Lit()
		if source != "1" && source != "2" {
			return false
		}
		added.Source = int(source[0] - '0')
	} else if !appendPlainParts(&added.path, redirect.Word.Parts, expanding, r.markers) {
		return false
	}
	r.addRedirect(added)
	if operator[0] == '&' {
		r.addRedirect(stderrToStdout)
	}
	return true
}

// addRedirect adds to the command that was read last.
func (r *shapeReader) addRedirect(redirect redirectShape) {
	pipeline := r.shape[len(r.shape)-1]
	last := &pipeline[len(pipeline)-1]
	last.redirects = append(last.redirects, redirect)
}

// appendPlainParts reports false if a part needs expanding or holds one of the special characters.
func appendPlainParts(word *segment, parts []syntax.WordPart, special string, m *markers) bool {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			if strings.ContainsAny(part.Value, special) {
				return false
			}
			word.pieces = append(word.pieces, m.split(part.Value)...)
		case *syntax.SglQuoted:
			if part.Dollar {
				return false
			}
			word.pieces = append(word.pieces, m.split(part.Value)...)
		case *syntax.DblQuoted:
			word.pieces = append(word.pieces, piece{}) // "" is still an argument
			if part.Dollar || !appendPlainParts(word, part.Parts, `\`, m) {
				return false
			}
		default:
			return false
		}
	}
	return true
}
