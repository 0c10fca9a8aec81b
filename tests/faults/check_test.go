package faults

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

// check holds the cluster to its promises, now that the faults have stopped.
func (s *storm) check() {
	s.helm.finish()
	for _, j := range s.jobs {
		harness.Eventually(s.T, "the client of "+j.label+" ends", func() bool { s.superviseExecutors(); return j.client.Ended() })
	}
	for _, j := range s.jobs {
		j.check()
	}
	if s.totals.add("jobs submitted", len(s.jobs)); !slices.ContainsFunc(s.jobs, (*job).finished) {
		s.T.Error("no job got through the storm, so it has shown nothing")
	}
	harness.Eventually(s.T, "no process of a task is left", func() bool { return s.processes("MUSTER_TASK=") == 0 })
	if s.drivers != nil {
		s.drivers.stop()
	}
	s.Driver.Kill()
	for _, e := range s.executors {
		e.Kill()
	}
	harness.Eventually(s.T, "no process at all is left", func() bool { return s.processes("") == 0 })
}

// processes counts those that work in the storm's folder and have a text in their environment.
func (s *storm) processes(text string) (count int) {
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		if cwd, _ := os.Readlink(folder + "/cwd"); cwd == s.Dir {
			if environment, _ := os.ReadFile(folder + "/environ"); bytes.Contains(environment, []byte(text)) {
				count++
			}
		}
	}
	return count
}

// blamed is how a task fails that was unlucky enough to see too many executors go.
const blamed = "executors were lost while they ran it"

// excuses are the reasons for which a client may give up.
var excuses = []string{"cannot reach the driver", "no room is left", "its input broke off", blamed}

const killed = 128 + 9

func (j *job) check() {
	s, result := j.storm, j.client.Wait()
	acknowledged := result.Exit == 0
	if !acknowledged && result.Exit != killed && !slices.ContainsFunc(excuses, func(text string) bool { return strings.Contains(result.Stderr, text) }) {
		s.T.Errorf("the client of %s exited with %d: %s", j.label, result.Exit, result.Stderr)
	}
	// A second job of this name would make it ambiguous.
	if found := s.Run("status", j.label); found.Exit != 0 {
		if acknowledged || !strings.Contains(found.Stderr, "there is no job named") {
			s.T.Errorf("job %s is lost or doubled: %s", j.label, found.Stderr)
		}
		return
	}
	status := j.awaitEnd()
	if acknowledged && !j.attached && result.Stdout != fmt.Sprintln(status.ID) {
		s.T.Errorf("job %s has id %d, but submit printed %q", j.label, status.ID, result.Stdout)
	}
	switch whole := status.State == client.Succeeded && status.Tasks == uint64(j.tasks); {
	case acknowledged && whole:
		s.totals.add("jobs acknowledged and whole", 1)
	case whole:
		s.totals.add("jobs whole without their client", 1)
	case !acknowledged && status.State == client.Failed && status.Broken:
		s.totals.add("jobs failed since their input broke off", 1)
	case !acknowledged && status.State == client.Cancelled && strings.Contains(result.Stderr, "is cancelled, since its input did not arrive whole"):
		s.totals.add("jobs cancelled by a submit whose input broke off", 1)
		return
	default:
		s.T.Errorf("job %s, whose client exited with %d, ended as %+v", j.label, result.Exit, status)
		return
	}
	recorded := j.checkRecorded(int(status.Tasks))
	if j.attached && j.name != "file" {
		j.checkPrinted(result, recorded)
	}
}

// awaitEnd waits for the job, and retries the tasks that were blamed for lost executors.
func (j *job) awaitEnd() client.JobStatus {
	s := j.storm
	waiting := s.Start("wait", j.label)
	defer func() {
		if !waiting.Ended() {
			s.T.Log(s.Run("status", j.label), s.Run("why", j.label), s.Run("executors"))
		}
	}()
	harness.Eventually(s.T, "job "+j.label+" ends", func() bool { s.superviseExecutors(); return waiting.Ended() })
	status := s.Status(j.label)
	if s.exactlyOnce || len(status.Failures) != 1 || !strings.Contains(status.Failures[0].Cause, blamed) {
		return status
	}
	s.totals.add("tasks stopped at the limit of lost executors, then retried", int(status.Failed))
	s.Must("retry", j.label)
	return j.awaitEnd()
}

// checkRecorded returns the attempt whose result is recorded for each task.
func (j *job) checkRecorded(tasks int) map[int]string {
	s := j.storm
	text := s.Must("logs", j.label)
	if j.name == "file" {
		for task := 1; task <= tasks; task++ {
			text += s.Read(fmt.Sprintf("files/%s/%d", j.label, task))
		}
	}
	recorded, rest := j.parse(text)
	if len(recorded) != tasks || rest != "" {
		s.T.Errorf("job %s has %d results for %d tasks, and then %.100q", j.label, len(recorded), tasks, rest)
	}
	for task := 1; task <= tasks; task++ {
		if done := j.ledger(task, "done"); !slices.Contains(done, recorded[task]) {
			s.T.Errorf("task %d of %s has the result of attempt %q, but these succeeded: %v", task, j.label, recorded[task], done)
		}
		if early := j.ledger(task, "early"); early != nil {
			s.T.Errorf("the attempts %v of task %d of %s started before a task that they depend on had succeeded", early, task, j.label)
		}
		extra := len(j.ledger(task, "start")) - len(j.ledger(task, "fail")) - 1
		if j.name == "preemptible" {
			stopped := strings.Count(s.Must("show", j.label, strconv.Itoa(task)), " stopped")
			s.totals.add("attempts preempted", stopped)
			extra -= min(extra, stopped) // one may be stopped before it has noted its start
		}
		if s.totals.add("attempts repeated after a fault", extra); s.exactlyOnce && extra != 0 {
			s.T.Errorf("task %d of %s ran %d times too often", task, j.label, extra)
		}
	}
	s.totals.add("tasks with exactly one whole result", tasks)
	return recorded
}

func (j *job) checkPrinted(run harness.Result, recorded map[int]string) {
	printed, rest := j.parse(run.Stdout)
	if run.Exit == 0 && (len(printed) != j.tasks || rest != "") {
		j.storm.T.Errorf("the run of %s printed %d results for %d tasks, and then %.100q", j.label, len(printed), j.tasks, rest)
	}
	for task, attempt := range printed {
		if attempt != recorded[task] && !j.sawPowerLoss {
			j.storm.T.Errorf("the run of %s printed attempt %s of task %d, but %q is recorded", j.label, attempt, task, recorded[task])
		}
	}
}

// parse reads whole outputs, each of one attempt, and returns the text from the first that is not.
func (j *job) parse(text string) (attempts map[int]string, rest string) {
	attempts, body := map[int]string{}, ""
	if j.name == "long" || j.name == "file" {
		body = longBody
	}
	for {
		first, _, _ := strings.Cut(text, "\n")
		signature := strings.TrimPrefix(first, "begin ")
		rest, whole := strings.CutPrefix(text, "begin "+signature+"\n"+body+"end "+signature+"\n")
		if !whole {
			return attempts, text
		}
		number, attempt, _ := strings.Cut(signature, " ")
		task, _ := strconv.Atoi(number)
		if attempts[task] != "" {
			j.storm.T.Errorf("task %d of %s has two results", task, j.label)
		}
		attempts[task], text = attempt, rest
	}
}
