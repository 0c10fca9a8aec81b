package run

import (
	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/driver"
)

// options is a command line as it was typed. Whatever needs no further reading goes straight
// into the client's own types.
type options struct {
	input   inputOptions
	pipe    pipeOptions
	output  outputOptions
	command client.Command
	job     client.JobOptions
	machine machineOptions
	remote  remote

	envRequests []string
	transfer    bool
	trc         []string
	require     string

	joblog               string
	resume, resumeFailed bool
	dryRun, once         bool

	graphFile string
	// detached is set for `muster submit`.
	detached bool

	appendTo string
	force    bool

	typed []typedFlag
}

type inputOptions struct {
	files               []string
	argSep, argFileSep  string
	null                bool
	delimiter, endMark  string
	skipFirst           bool
	skipBlank           bool
	trim                string
	colsep, header      string
	csv                 bool
	link, shuffle       bool
	maxArgs, maxReplace count
	maxLines            count
}

type pipeOptions struct {
	block            int
	start, end       string
	endSet           bool
	removeSeparators bool
}

type outputOptions struct {
	keepOrder     bool
	tag           bool
	tagString     string
	grouping      grouping
	json, verbose bool
	trace, bar    bool
}

// grouping says how much of a task's output is printed at once.
type grouping int

const (
	byTask grouping = iota
	byLine
	ungrouped
)

// machineOptions say what a local run may use.
type machineOptions struct {
	jobs   jobs
	have   map[string]int64
	gpuIDs []string
	http   driver.HTTP
}

// count is a number that may be absent, for options where 0 has a meaning.
type count struct {
	n   int
	set bool
}
