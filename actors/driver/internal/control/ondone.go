package control

import (
	"cmp"
	"fmt"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/muster/muster/messages"
)

// --on-done is a job of one task that is stored with the job it follows, and waits for any end of
// that one. It learns of the end through an update of its own environment, so what it sees stays
// the same if the other job is retried or removed before the task starts.

// OnDoneSpec is the job that runs another's OnDone line at the end of one run. Its one task is
// OnDoneTask.
func OnDoneSpec(id JobID, run uint64, spec *messages.JobSpec) messages.JobSpec {
	command, scheduling := spec.Work.Command, &spec.Scheduling
	return messages.JobSpec{
		Name: fmt.Sprintf("on-done-%d", id), User: spec.User, Key: fmt.Sprintf("%s%x", onDonePrefix, run), AfterAny: []uint64{uint64(id)},
		Work:       messages.Work{Command: &messages.Command{Shell: command.Shell, Env: command.Env, Dir: command.Dir, Scratch: command.Scratch, Umask: command.Umask}},
		Scheduling: messages.Scheduling{Pool: scheduling.Pool, Priority: scheduling.Priority},
	}
}

const onDonePrefix = "on-done-"

// IsOnDone reports whether a job came from OnDoneSpec.
func IsOnDone(spec *messages.JobSpec) bool {
	return len(spec.AfterAny) == 1 && strings.HasPrefix(spec.Key, onDonePrefix)
}

// OnDoneTask has the line as its argument, where no placeholder is looked for.
func OnDoneTask(spec *messages.JobSpec) *messages.TaskInput {
	line := spec.OnDone
	if command := spec.Work.Command; command.Scratch { // its executors need not have the submitter's folder
		folder, _ := syntax.Quote(command.Dir, syntax.LangPOSIX) // a name that cannot be quoted is left out
		line = fmt.Sprintf("cd %s 2>/dev/null; %s", cmp.Or(folder, "."), line)
	}
	return &messages.TaskInput{Args: []string{line}}
}

// describeEnd is the variables that tell a job how the one that it waited for has ended.
func describeEnd(before *job) []string {
	id := fmt.Sprint("MUSTER_DONE_JOB=", before.ID)
	if before.phase != ended {
		return []string{id, "MUSTER_DONE_STATE=removed"}
	}
	return []string{
		id, "MUSTER_DONE_STATE=" + StateName(before.End.State), "MUSTER_DONE_NAME=" + before.Spec.Name,
		fmt.Sprint("MUSTER_DONE_TASKS=", before.Input.Tasks), fmt.Sprint("MUSTER_DONE_SUCCEEDED=", before.Succeeded),
		fmt.Sprint("MUSTER_DONE_FAILED=", before.Failed), fmt.Sprint("MUSTER_DONE_CANCELLED=", before.Input.Tasks-before.Succeeded-before.Failed),
	}
}
