package graphfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/muster/muster/actors/client"
)

// parser adds the task of one line after another to a graph.
type parser struct {
	*Graph
	options *Options
	folder  *folder
	source  bytes.Buffer
	decoder jsontext.Decoder
	// unquoted has the latest text that had escapes.
	unquoted []byte

	// The rest describes the current line.
	task                   task
	given                  []string
	after, inputs, outputs []int32
	profile                []byte
}

func newParser(g *Graph, o *Options) *parser {
	return &parser{Graph: g, options: o, folder: newFolder(o.Folder)}
}

// repeatsAllowed leaves it to readMember to find a repeated member, in any spelling.
var repeatsAllowed = jsontext.AllowDuplicateNames(true)

func (p *parser) addTask(text []byte, line uint32) error {
	p.task, p.given, p.profile = task{line: line, id: none}, p.given[:0], p.profile[:0]
	p.after, p.inputs, p.outputs = p.after[:0], p.inputs[:0], p.outputs[:0]
	if err := p.readObject(text); err != nil {
		return explainSyntax(err, text)
	}
	t := &p.task
	if t.command == (span{}) {
		return errors.New(`it has no "command"`)
	}
	var err error
	if t.profile, err = p.profiles.add(p.profile); err != nil {
		return err
	}
	t.after = uint32(len(p.links))
	t.inputs = t.after + uint32(len(p.after))
	t.outputs = t.inputs + uint32(len(p.inputs))
	t.end = t.outputs + uint32(len(p.outputs))
	if t.end > maxLinks {
		return fmt.Errorf("a graph can have at most %d entries in after, inputs and outputs", maxLinks)
	}
	p.links = append(append(append(p.links, p.after...), p.inputs...), p.outputs...)
	p.tasks = append(p.tasks, *t)
	return p.claimNames(int32(len(p.tasks) - 1))
}

// claimNames makes the current task the owner of its id and its outputs.
func (p *parser) claimNames(index int32) error {
	if id := p.task.id; id != none {
		if other := p.ids.entries[id].owner; other != none {
			return fmt.Errorf("the id %q is repeated: line %d has it too", p.ids.text(id), p.tasks[other].line)
		}
		p.ids.entries[id].owner = index
	}
	for _, file := range p.outputs {
		if other := p.files.entries[file].owner; other != none && other != index {
			return fmt.Errorf("two tasks make %q: %s and %s", p.files.text(file), p.name(other), p.name(index))
		}
		p.files.entries[file].owner = index
	}
	return nil
}

func (p *parser) readObject(text []byte) error {
	if text[0] != '{' {
		return errNoObject
	}
	p.source = *bytes.NewBuffer(text) // the decoder reads a bytes.Buffer in place
	p.decoder.Reset(&p.source, repeatsAllowed)
	if _, err := p.decoder.ReadToken(); err != nil {
		return err
	}
	for p.decoder.PeekKind() != '}' {
		if err := p.readMember(); err != nil {
			return err
		}
	}
	if _, err := p.decoder.ReadToken(); err != nil {
		return err
	}
	if int(p.decoder.InputOffset()) < len(text) {
		return errors.New("text follows the task's closing brace; write one object on each line, with no comma after it")
	}
	return nil
}

func (p *parser) readMember() error {
	spelled, err := p.readText("a member's name")
	if err != nil {
		return err
	}
	name, err := p.options.memberName(spelled)
	if err != nil {
		return err
	}
	if slices.Contains(p.given, name) {
		return fmt.Errorf("the member %q is given twice", name)
	}
	p.given = append(p.given, name)
	if p.decoder.PeekKind() == 'n' { // null is the same as leaving the member out
		return p.decoder.SkipValue()
	}
	switch name {
	case "command":
		return p.readCommand()
	case "id":
		id, err := p.readText(name)
		if len(id) > 0 {
			p.task.id, _ = p.ids.add(id)
		}
		return err
	case "estimate":
		return p.readEstimate()
	case "after":
		return p.readList(name, p.addAfter)
	case "inputs":
		return p.readList(name, func(path []byte) error { return p.addFile(&p.inputs, name, path) })
	case "outputs":
		return p.readList(name, func(path []byte) error { return p.addFile(&p.outputs, name, path) })
	}
	return p.readSetting(name)
}

func (p *parser) readCommand() error {
	if p.decoder.PeekKind() == '[' {
		return errors.New(`"command" is one text for the shell, not a list of words`)
	}
	command, err := p.readText("command")
	if err == nil && len(bytes.TrimSpace(command)) == 0 {
		return errors.New(`"command" is empty`)
	}
	p.task.command = p.commands.add(command)
	return err
}

func (p *parser) readEstimate() error {
	text, err := p.readText("estimate")
	if err != nil || len(text) == 0 {
		return err
	}
	if p.task.estimate, err = client.ParseDuration(string(text)); err != nil {
		return fmt.Errorf(`"estimate" is %q: %w`, text, err)
	}
	return nil
}

func (p *parser) addAfter(id []byte) error {
	number, _ := p.ids.add(id)
	p.after = append(p.after, number)
	return p.checkCounts()
}

func (p *parser) addFile(list *[]int32, member string, path []byte) error {
	if len(path) == 0 {
		return fmt.Errorf("%q has an empty path", member)
	}
	if path = p.folder.normal(path); string(path) != os.DevNull {
		number, _ := p.files.add(path)
		*list = append(*list, number)
	}
	return p.checkCounts()
}

func (p *parser) checkCounts() error {
	if len(p.after)+len(p.inputs) > maxParents || len(p.outputs) > maxParents {
		return fmt.Errorf("a task can have at most %d entries in after and inputs together, and as many outputs; put tasks between that each gather a part", maxParents)
	}
	return nil
}

// readSetting adds a member to the task's profile, as the text that the flag of its name would take.
func (p *parser) readSetting(name string) (err error) {
	p.profile = append(append(p.profile, name...), '=')
	start := len(p.profile)
	add := func(item []byte) error {
		if len(p.profile) > start {
			p.profile = append(p.profile, ',')
		}
		if p.profile = append(p.profile, item...); len(p.profile)-start > maxNameBytes {
			return fmt.Errorf("%q is longer than %d bytes", name, maxNameBytes)
		}
		return nil
	}
	switch {
	case name == "resource" && p.decoder.PeekKind() == '{':
		err = p.readEnclosed('}', func() error { return p.readAmount(add) })
	case name == "resource" || name == "mem" || name == "timeout" || name == "prefer":
		err = p.readList(name, add)
	default:
		var text []byte
		text, err = p.readText(name)
		p.profile = append(p.profile, text...)
	}
	p.profile = append(p.profile, settingEnd...)
	return err
}

// readAmount reads one member of an object such as {"licence": 2}.
func (p *parser) readAmount(add func([]byte) error) error {
	name, err := p.readText("resource")
	if err != nil {
		return err
	}
	pair := string(name) + "="
	amount, err := p.readText("resource")
	if err != nil {
		return err
	}
	return add(append([]byte(pair), amount...))
}

// readList passes on each item of a list. A single text counts as a list of one, or if empty of none.
func (p *parser) readList(member string, add func([]byte) error) error {
	inList := p.decoder.PeekKind() == '['
	item := func() error {
		text, err := p.readText(member)
		if err != nil || len(text) == 0 && !inList {
			return err
		}
		return add(text)
	}
	if !inList {
		return item()
	}
	return p.readEnclosed(']', item)
}

func (p *parser) readEnclosed(closing jsontext.Kind, readItem func() error) error {
	_, err := p.decoder.ReadToken()
	for err == nil && p.decoder.PeekKind() != closing {
		err = readItem()
	}
	if err == nil {
		_, err = p.decoder.ReadToken()
	}
	return err
}

// readText reads a string, or a number as it is written. The text is valid until the next read.
func (p *parser) readText(member string) ([]byte, error) {
	value, err := p.decoder.ReadValue()
	if err != nil {
		return nil, err
	}
	text := []byte(value)
	switch kind := value.Kind(); {
	case kind == '0':
	case kind != '"':
		return nil, fmt.Errorf("%q needs a text or a number where it has %.40s", member, text)
	case bytes.IndexByte(text, '\\') < 0:
		text = text[1 : len(text)-1]
	default:
		if p.unquoted, err = jsontext.AppendUnquote(p.unquoted[:0], text); err != nil {
			return nil, err
		}
		if text = p.unquoted; bytes.IndexByte(text, 0) >= 0 {
			return nil, fmt.Errorf("%q holds a NUL, which no program can receive", member)
		}
	}
	limit := maxNameBytes
	if member == "command" {
		limit = maxCommandBytes
	}
	if len(text) > limit {
		return nil, fmt.Errorf("%q has a text of %d bytes, and the limit is %d", member, len(text), limit)
	}
	return text, nil
}

var errNoObject = errors.New(`a line must be one JSON object, such as {"command": "make"}`)

// explainSyntax names the usual causes of a line that is not JSON. It leaves other errors as they are.
func explainSyntax(err error, line []byte) error {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !isSyntax && !errors.Is(err, errNoObject):
		return err
	case bytes.IndexByte(line, 0) >= 0:
		return errors.New("it has NUL bytes, as UTF-16 and binary files do; save the file as UTF-8")
	case !utf8.Valid(line):
		return errors.New("it is not UTF-8; save the file in that encoding")
	case line[0] == '[':
		return fmt.Errorf("%w, with no list around them; `jq -c '.[]'` converts a list", errNoObject)
	case line[0] == '#' || line[0] == '/':
		return fmt.Errorf("%w; JSON has no comments", errNoObject)
	case !isSyntax:
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the line ends before its object does; each task must be on one line, as `jq -c .` writes it")
	}
	column := utf8.RuneCount(line[:min(int(syntax.ByteOffset), len(line))]) + 1
	return fmt.Errorf("it is not JSON at column %d: %s", column, strings.TrimPrefix(syntax.Err.Error(), "jsontext: "))
}
