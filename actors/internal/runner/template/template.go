// Package template turns a command template and a task's values into something to run.
package template

import "errors"

// Syntax says how a template is read. The zero value is GNU parallel's default.
type Syntax struct {
	Replace  string   // stands for {} (-I)
	Plus     bool     // allow {..}, {%suffix}, {#prefix}, {/old/new} and the like (--plus)
	Quote    bool     // each word is one literal argument (-q)
	Columns  []string // names of the values (--header), matched ignoring case and outer spaces
	NoAppend bool     // do not append the values to a template with no placeholder (--pipe)
	Repeat   bool     // with several values, a word that holds {} is repeated for each (-N)
	Shell    string   // the shell's name or path; empty means bash, or sh where there is none
	Pipefail bool     // a pipeline fails when any part of it does
}

// Values is what one task puts in a template's placeholders.
type Values struct {
	Args   []string
	Number uint64 // {#}, from 1
	Slot   int    // {%}, from 1
}

// Command is a parsed command template. It is safe for concurrent use.
type Command struct{}

// Parse reads a command from its words.
func Parse(words []string, s Syntax) (*Command, error) { return nil, errors.ErrUnsupported }

// Check reports why the command cannot run with these values.
func (c *Command) Check(v Values) error { return errors.ErrUnsupported }

// Line is the command as one would type it into a shell.
func (c *Command) Line(v Values) string { return "" }

// Variables lists the environment variables that the template reads but does not set.
func (c *Command) Variables() []string { return nil }

// Text is a template that no shell reads. It is safe for concurrent use.
type Text struct{}

// ParseText reads a tag, a file name or the like.
func ParseText(text string, s Syntax) (*Text, error) { return nil, errors.ErrUnsupported }

// Expand fills in the placeholders.
func (t *Text) Expand(v Values) string { return "" }
