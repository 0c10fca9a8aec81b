package store

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/messages"
)

const (
	countedCauses = 256
	listedCauses  = 10
	listedTasks   = 5
	// lineBytes bounds a cause and its example.
	lineBytes = 300
	// tailBytes is how much of the end of a long stderr is searched for its last line.
	tailBytes   = 4096
	otherCauses = "other causes"
)

// failures groups the failed tasks of a run by cause, in bounded memory.
type failures struct {
	byCause map[string]*messages.FailureGroup
	others  messages.FailureGroup
	// listed is the answer of groups until the next change. Callers share it, so it is never altered.
	listed []messages.FailureGroup
	// unread has the groups whose example is in a blob, for the job to read outside its lock.
	unread map[*messages.FailureGroup]string
	// stale says that the groups must be made anew from the log, because a retry has taken tasks out
	// of them or because only the listed ones were loaded.
	stale bool
}

func (f *failures) add(rec resultRecord) error {
	var result messages.TaskResult
	if result.Unmarshal(rec.encoded) != nil {
		return errMalformed
	}
	group, isNew := f.groupOf(clip(result.Outcome.Describe()))
	if isNew {
		f.setExample(group, exampleOf(&result.Outcome))
	}
	group.Count++
	noteTask(group, rec.index+1)
	f.listed = nil
	return nil
}

func (f *failures) groupOf(cause string) (group *messages.FailureGroup, isNew bool) {
	if group := f.byCause[cause]; group != nil {
		return group, false
	}
	if len(f.byCause) == countedCauses {
		return &f.others, false
	}
	if f.byCause == nil {
		f.byCause, f.unread = map[string]*messages.FailureGroup{}, map[*messages.FailureGroup]string{}
	}
	group = &messages.FailureGroup{Cause: strings.Clone(cause)}
	f.byCause[group.Cause] = group
	return group, true
}

// An example is the last line of a failure's stderr, or the blob that has it.
type example struct{ line, blob string }

func exampleOf(outcome *messages.Outcome) example {
	if stderr := outcome.Stderr; stderr != nil {
		return example{line: lastLine(stderr.Inline), blob: stderr.Blob}
	}
	return example{}
}

func (f *failures) setExample(group *messages.FailureGroup, e example) {
	if group.Example = e.line; e.blob != "" {
		f.unread[group] = e.blob
	}
}

// noteTask keeps the lowest few numbers.
func noteTask(group *messages.FailureGroup, number uint64) {
	if at, _ := slices.BinarySearch(group.Tasks, number); at < listedTasks {
		group.Tasks = slices.Insert(group.Tasks[:min(len(group.Tasks), listedTasks-1)], at, number)
	}
}

func (f *failures) groups() []messages.FailureGroup {
	if f.listed != nil || len(f.byCause) == 0 {
		return f.listed
	}
	others := messages.FailureGroup{Cause: otherCauses, Count: f.others.Count, Tasks: slices.Clone(f.others.Tasks)}
	for _, group := range slices.SortedFunc(maps.Values(f.byCause), largestFirst) {
		if len(f.listed) < listedCauses {
			listed := *group
			listed.Tasks = slices.Clone(group.Tasks)
			f.listed = append(f.listed, listed)
			continue
		}
		others.Count += group.Count
		for _, number := range group.Tasks {
			noteTask(&others, number)
		}
	}
	if others.Count > 0 {
		f.listed = append(f.listed, others)
	}
	return f.listed
}

func largestFirst(a, b *messages.FailureGroup) int {
	return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Tasks[0], b.Tasks[0]))
}

func clip(line string) string {
	if len(line) <= lineBytes {
		return line
	}
	return strings.ToValidUTF8(line[:lineBytes], "") + "…"
}

func lastLine(text []byte) string {
	text = bytes.TrimSpace(text)
	return clip(string(text[bytes.LastIndexAny(text, "\r\n")+1:]))
}

// completeFailures does the reading that applying a record cannot. The caller holds writing.
func (j *Job) completeFailures() {
	if j.state.end != nil { // its record has the groups
		return
	}
	f := &j.state.failures
	if f.stale {
		if groups, err := j.regroupFailures(); err == nil { // otherwise the next write tries again
			j.mu.Lock()
			*f = groups
			j.mu.Unlock()
		}
	}
	for group, name := range f.unread {
		example := lastLine(j.blobTail(name))
		j.mu.Lock()
		group.Example, f.listed = example, nil
		delete(f.unread, group)
		j.mu.Unlock()
	}
}

// blobTail is empty for a blob that cannot be read: whoever wants the output itself is told why.
func (j *Job) blobTail(name string) []byte {
	if checkBlobName(name) != nil {
		return nil
	}
	blob, err := j.blobs.open(name)
	if err != nil {
		return nil
	}
	defer func() { _ = blob.Close() }()
	tail := make([]byte, min(blob.Size(), tailBytes))
	n, _ := blob.ReadAt(tail, blob.Size()-int64(len(tail)))
	return tail[:n]
}
