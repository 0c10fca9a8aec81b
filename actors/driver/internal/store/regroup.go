package store

import "github.com/muster/muster/messages"

// talliedCauses is the most causes that a page may have for its tally to be worth its memory.
const talliedCauses = 8

// A pageTally is the failures of one page by cause, so that a retry of a few tasks reads only their pages.
type pageTally struct {
	// It holds while the page has these failed tasks and its results end here.
	failed bitmap
	end    uint64
	causes []causeTally
}

type causeTally struct {
	group   messages.FailureGroup
	example example
}

// regroupFailures groups the failures of the tasks that have one. The caller holds writing.
func (j *Job) regroupFailures() (groups failures, err error) {
	for _, p := range j.state.pages.pages {
		if p.failed == (bitmap{}) {
			p.tally = nil
			continue
		}
		tally := p.tally
		if tally == nil || tally.failed != p.failed || tally.end != p.results.last.to {
			if tally, err = j.tallyFailures(p); err != nil {
				return groups, err
			}
			if p.tally = nil; len(tally.causes) <= talliedCauses {
				p.tally = tally
			}
		}
		for i := range tally.causes {
			groups.merge(&tally.causes[i])
		}
	}
	return groups, nil
}

func (j *Job) tallyFailures(p *page) (*pageTally, error) {
	tally, places := &pageTally{failed: p.failed, end: p.results.last.to}, map[string]int{}
	for rec, err := range j.results(p.results.since(0)) {
		if err != nil {
			return nil, err
		}
		if rec.flags&flagFailed == 0 || j.state.page(rec.index) != p {
			continue
		}
		if state, _ := j.state.standing(rec.resultRecord, rec.from); !state {
			continue
		}
		var result messages.TaskResult
		if result.Unmarshal(rec.encoded) != nil {
			return nil, errMalformed
		}
		cause := clip(result.Outcome.Describe())
		at, known := places[cause]
		if !known {
			at, places[cause] = len(tally.causes), len(tally.causes)
			tally.causes = append(tally.causes, causeTally{messages.FailureGroup{Cause: cause}, exampleOf(&result.Outcome)})
		}
		tally.causes[at].group.Count++
		noteTask(&tally.causes[at].group, rec.index+1)
	}
	return tally, nil
}

func (f *failures) merge(t *causeTally) {
	group, isNew := f.groupOf(t.group.Cause)
	if isNew {
		f.setExample(group, t.example)
	}
	group.Count += t.group.Count
	for _, number := range t.group.Tasks {
		noteTask(group, number)
	}
}
