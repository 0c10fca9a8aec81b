// Package graphfile reads a graph of commands from JSON Lines, checks it, and sorts it so that each
// task comes after those that it depends on.
//
//	{"id": "trim", "command": "trim a.fq > t.fq", "inputs": ["a.fq"], "outputs": ["t.fq"], "cpus": 2}
//	{"command": "./report", "after": ["trim"]}
package graphfile

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/muster/muster/actors/client"
)

// Options say how a file is read.
type Options struct {
	// Folder is the absolute path of the folder in which the tasks run.
	Folder string
	// Job has the job's own options, which are the defaults for those of a task. Read may clear some of
	// them, and give them to the single tasks instead.
	Job *client.JobOptions
	// Set reads the text of one of run's flags, such as mem.
	Set func(o *client.JobOptions, flag, text string) error
	// IsFlag reports whether run has a flag of this name.
	IsFlag func(name string) bool
}

// Graph is a file that has passed all checks.
type Graph struct {
	// tasks are in the file's order, and a task's index there is how the other members name it.
	tasks    []task
	commands texts
	ids      *names
	files    *names
	// links has, for one task after another, the ids of its `after` and the files of its inputs and outputs.
	links    []int32
	profiles *profiles
	// order lists the tasks with parents first. place is the reverse: where each task is in order.
	order, place []int32
}

type task struct {
	command  span
	line     uint32
	id       int32 // or none
	profile  int32
	estimate time.Duration
	// These are positions in Graph.links. Each list ends where the next begins.
	after, inputs, outputs, end uint32
}

// Len is the number of tasks.
func (g *Graph) Len() int { return len(g.tasks) }

// Cores returns the fewest and the most cores that a task asks for.
func (g *Graph) Cores() (fewest, most int) { return g.profiles.fewestCores, g.profiles.mostCores }

// Steps yields the tasks with parents first. A step's lists are valid only until the next step.
func (g *Graph) Steps() iter.Seq2[client.Step, error] {
	return func(yield func(client.Step, error) bool) {
		var step client.Step
		var after, makers []int32
		firstOutputs := map[int32]string{}
		for _, index := range g.order {
			t := &g.tasks[index]
			p := g.profiles.at(t.profile)
			step.ID, step.Command, step.Estimate = "", g.commands.at(t.command), t.estimate
			if t.id != none {
				step.ID = g.ids.text(t.id)
			}
			step.Stage, step.Prefer, step.Needs = p.stage, p.prefer, &p.needs
			step.Inputs = g.appendPaths(step.Inputs[:0], g.links[t.inputs:t.outputs])
			step.Outputs = g.appendPaths(step.Outputs[:0], g.links[t.outputs:t.end])

			after, makers = g.appendPlaces(after[:0], t.after, t.inputs, t), g.appendPlaces(makers[:0], t.inputs, t.outputs, t)
			makers = slices.DeleteFunc(makers, func(place int32) bool {
				_, twice := slices.BinarySearch(after, place)
				return twice
			})
			step.After, step.Makers = appendRanges(step.After[:0], after), appendRanges(step.Makers[:0], makers)
			if step.AfterOutputs = step.AfterOutputs[:0]; len(step.Outputs) > 0 {
				step.AfterOutputs = g.appendFirstOutputs(step.AfterOutputs, after, firstOutputs)
			}
			if !yield(step, nil) {
				return
			}
		}
	}
}

// parent is the task that a position in t's after or inputs leads to, or none for a file that no task makes.
func (g *Graph) parent(t *task, position uint32) int32 {
	if position < t.inputs {
		return g.ids.entries[g.links[position]].owner
	}
	file := g.links[position]
	maker := g.files.entries[file].owner
	if maker != none && &g.tasks[maker] == t && !slices.Contains(g.links[t.outputs:t.end], file) {
		return none // it reads a file inside a folder that it lists as its own output
	}
	return maker
}

func (g *Graph) appendPaths(paths []string, files []int32) []string {
	for _, file := range files {
		paths = append(paths, g.files.text(file))
	}
	return paths
}

// appendFirstOutputs lists the output that sorts first of each task at some places. known spares a second
// search among a task's many outputs.
func (g *Graph) appendFirstOutputs(paths []string, places []int32, known map[int32]string) []string {
	const few = 8
	for _, place := range places {
		t := &g.tasks[g.order[place]]
		if t.outputs == t.end {
			continue
		}
		first, has := known[place]
		if !has {
			if first = slices.Min(g.appendPaths(nil, g.links[t.outputs:t.end])); t.end-t.outputs > few {
				known[place] = first
			}
		}
		paths = append(paths, first)
	}
	return paths
}

// appendPlaces lists the places of the parents at some positions, in rising order and once each.
func (g *Graph) appendPlaces(places []int32, from, to uint32, t *task) []int32 {
	for position := from; position < to; position++ {
		if parent := g.parent(t, position); parent != none {
			places = append(places, g.place[parent])
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}

func appendRanges(ranges []client.TaskRange, places []int32) []client.TaskRange {
	for _, place := range places {
		number := uint64(place) + 1
		if last := len(ranges) - 1; last >= 0 && ranges[last].Last+1 == number {
			ranges[last].Last = number
		} else {
			ranges = append(ranges, client.TaskRange{First: number, Last: number})
		}
	}
	return ranges
}

// Name is what a message calls the step with this number, from 1.
func (g *Graph) Name(number uint64) string { return g.name(g.order[number-1]) }

// name is what a message calls a task.
func (g *Graph) name(index int32) string {
	t := &g.tasks[index]
	if t.id == none {
		return fmt.Sprintf("the task of line %d", t.line)
	}
	return fmt.Sprintf("%q (line %d)", g.ids.text(t.id), t.line)
}

func errorAt(line uint32, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", line, fmt.Errorf(format, args...))
}
