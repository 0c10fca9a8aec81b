package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/muster/muster/actors/client"
)

// idPrefix marks an id that would otherwise be read as a number or a range, as in id:2024.
const idPrefix = "id:"

// taskChoice is a repeatable flag that names tasks: as in a taskList, or in a graph also by their ids.
type taskChoice []string

// Set keeps the text, since only the job can tell a mistyped number from an id.
func (c *taskChoice) Set(text string) error {
	if listItems(text) == nil {
		return new(taskList).Set(text)
	}
	*c = append(*c, text)
	return nil
}

func (c *taskChoice) String() string { return strings.Join(*c, ",") }
func (*taskChoice) Type() string     { return "LIST" }

func listItems(text string) []string {
	return slices.Collect(strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }))
}

// in returns the numbers of the chosen tasks in a job.
func (c taskChoice) in(ctx context.Context, job *client.Job) ([]client.TaskRange, error) {
	var tasks taskList
	var withIDs []string
	var notNumbers error
	for _, text := range c {
		var numbers taskList
		if err := numbers.Set(text); err != nil {
			withIDs, notNumbers = append(withIDs, text), fmt.Errorf("--tasks %s: %w", text, err)
		} else {
			tasks = append(tasks, numbers...)
		}
	}
	if withIDs == nil {
		return tasks, nil
	}
	// A whole text that is an id comes first, since an id may hold commas and spaces.
	wanted := slices.Clone(withIDs)
	for _, text := range withIDs {
		wanted = append(wanted, slices.DeleteFunc(listItems(text), func(item string) bool { return new(taskList).Set(item) == nil })...)
	}
	numbers, err := findIDs(ctx, job, wanted, notNumbers)
	if err != nil {
		return nil, err
	}
	for _, text := range withIDs {
		items := []string{text}
		if numbers[text] == 0 {
			items = listItems(text)
		}
		for _, item := range items {
			if n := numbers[item]; n != 0 {
				tasks = append(tasks, client.TaskRange{First: n, Last: n})
			} else if tasks.Set(item) != nil {
				return nil, errNoSuchID(job, item)
			}
		}
	}
	return tasks, nil
}

// oneTask is a flag for the text that taskNumber reads.
type oneTask string

func (t *oneTask) Set(text string) error {
	*t = oneTask(text)
	return nil
}

func (t *oneTask) String() string { return string(*t) }
func (*oneTask) Type() string     { return "N" }

// taskNumber reads the number or the id of one task.
func taskNumber(ctx context.Context, job *client.Job, text string) (uint64, error) {
	var list taskList
	if list.Set(text) == nil && strings.Trim(text, "0123456789") == "" {
		return list[0].First, nil
	}
	notNumber := fmt.Errorf("%q is not a task's number; tasks are numbered from 1, and `muster status JOB --tasks` lists them", text)
	numbers, err := findIDs(ctx, job, []string{text}, notNumber)
	if err == nil && numbers[text] == 0 {
		err = errNoSuchID(job, text)
	}
	return numbers[text], err
}

func errNoSuchID(job *client.Job, id string) error {
	return fmt.Errorf("job %d has no task with the id %q; `muster status %[1]d --tasks` lists them", job.ID(), id)
}

// findIDs maps those texts that are ids to their tasks' numbers. The driver keeps no index of ids, so this
// reads the list of tasks until it has found all. notGraph is the error for a job whose tasks have no ids.
func findIDs(ctx context.Context, job *client.Job, texts []string, notGraph error) (map[string]uint64, error) {
	status, err := job.Status(ctx)
	if err != nil {
		return nil, err
	} else if !status.Graph {
		return nil, notGraph
	}
	numbers := map[string]uint64{}
	for _, text := range texts {
		numbers[text] = 0
	}
	for after, missing := uint64(0), len(numbers); missing > 0; {
		page, err := job.Tasks(ctx, "", after, 0)
		if err != nil || len(page) == 0 {
			return numbers, err
		}
		for i := range page {
			after = page[i].Task
			for _, text := range [2]string{page[i].ID, idPrefix + page[i].ID} {
				if n, wanted := numbers[text]; wanted && n == 0 && page[i].ID != "" {
					numbers[text], missing = after, missing-1
				}
			}
		}
	}
	return numbers, nil
}
