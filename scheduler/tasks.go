package scheduler

import "slices"

type taskFlags uint8

const (
	taskEnded      taskFlags = 1 << iota // it succeeded, failed for good or was withdrawn
	taskSucceeded                        // it has ended in success
	taskDelayed                          // it waits for its retry delay to pass
	taskTentative                        // it is placed in a gang that may yet not launch
	taskStraggler                        // it may get a speculative copy
	taskNeverQueue                       // it was on an executor that crashed, and must now run on a core of its own
	taskReported                         // it succeeded in an earlier run of its gang
	taskHasHistory
)

// task is all that most tasks cost: eight bytes and no pointer.
type task struct {
	flags    taskFlags
	running  uint8
	attempts uint16 // saturates
	first    int32  // the slot of its newest running attempt; the rest follow by sibling
}

func (t *task) is(flags taskFlags) bool { return t.flags&flags != 0 }

const (
	pageBits = 10
	pageSize = 1 << pageBits
)

// page holds consecutive tasks, and is dropped when all have been released.
type page struct {
	tasks    []task
	released int // tasks that have ended and have no attempt
	// The places that task i prefers are places[placeEnd[i-1]:placeEnd[i]].
	// placeEnd stops at the last task that has any.
	placeEnd []uint32
	places   []placeID
	keys     []taskKey // in a set of a group
}

// taskTable holds the tasks from first up to end, less the pages that were dropped.
type taskTable struct {
	first, end int32
	base       int32 // the index at which pages[0] starts
	withdrawn  int32 // tasks that count as never added
	pages      []*page
	// Most sets have one page. Holding it here saves two cache misses per lookup.
	firstPage      page
	firstDirectory [1]*page
}

func (tt *taskTable) count() int { return int(tt.end - tt.first - tt.withdrawn) }

func (tt *taskTable) locate(index int32) (*page, int) {
	offset := uint(index - tt.base) // huge for a task before the base
	if n := offset >> pageBits; n < uint(len(tt.pages)) {
		return tt.pages[n], int(offset & (pageSize - 1))
	}
	return nil, 0
}

// at returns nil for a task whose page was dropped.
func (tt *taskTable) at(index int32) *task {
	p, i := tt.locate(index)
	if p == nil {
		return nil
	}
	return &p.tasks[i]
}

// unended returns a task by an index that a caller gave, or nil if there is no
// such task or it has ended.
func (tt *taskTable) unended(index int) *task {
	if index < int(tt.first) || index >= int(tt.end) {
		return nil
	}
	if t := tt.at(int32(index)); t != nil && !t.is(taskEnded) {
		return t
	}
	return nil
}

// waits says whether the task could launch: it has no attempt, has not ended and
// is not in its retry delay. A list entry for any other task is stale.
func (tt *taskTable) waits(index int32) bool {
	t := tt.at(index)
	return t != nil && t.running == 0 && !t.is(taskEnded|taskDelayed)
}

// add appends tasks without preferences.
func (tt *taskTable) add(count int) {
	for count > 0 {
		p := tt.lastPage()
		n := min(count, pageSize-len(p.tasks))
		p.tasks = append(p.tasks, make([]task, n)...)
		tt.end += int32(n)
		count -= n
	}
}

// lastPage returns the page that the next task goes on.
func (tt *taskTable) lastPage() *page {
	if tt.pages == nil {
		tt.firstDirectory[0] = &tt.firstPage
		tt.pages = tt.firstDirectory[:]
	}
	if int(tt.end-tt.base) == len(tt.pages)<<pageBits {
		tt.pages = append(tt.pages, &page{})
	}
	return tt.pages[len(tt.pages)-1]
}

// addPreferring appends one task that prefers places. expected is how many such
// tasks the caller is about to add, this one included, and sizes the page.
func (tt *taskTable) addPreferring(places []placeID, expected int) {
	p := tt.lastPage()
	if p.places == nil {
		expected = min(expected, pageSize-len(p.tasks))
		p.tasks = slices.Grow(p.tasks, expected)
		p.places = make([]placeID, 0, len(places)*expected)
		p.placeEnd = make([]uint32, 0, len(p.tasks)+expected)
	}
	for len(p.placeEnd) < len(p.tasks) {
		p.placeEnd = append(p.placeEnd, uint32(len(p.places)))
	}
	p.places = append(p.places, places...)
	p.placeEnd = append(p.placeEnd, uint32(len(p.places)))
	tt.add(1)
}

// preferred returns the places that a task prefers.
func (tt *taskTable) preferred(index int32) []placeID {
	p, i := tt.locate(index)
	if p == nil || i >= len(p.placeEnd) {
		return nil
	}
	if i == 0 {
		return p.places[:p.placeEnd[0]]
	}
	return p.places[p.placeEnd[i-1]:p.placeEnd[i]]
}

// release notes that a task has ended and has no attempt left, and says whether its page is to be dropped.
func (tt *taskTable) release(index int32) bool {
	p, _ := tt.locate(index)
	p.released++
	return p.released >= pageSize
}

// dropPage forgets a task's page, and returns the places that it referred to.
func (tt *taskTable) dropPage(index int32) []placeID {
	p, _ := tt.locate(index)
	tt.pages[(index-tt.base)>>pageBits] = nil
	kept := slices.IndexFunc(tt.pages, func(p *page) bool { return p != nil })
	if kept < 0 {
		kept = len(tt.pages)
	}
	tt.pages = tt.pages[kept:]
	tt.base += int32(kept) << pageBits
	places := p.places
	*p = page{}
	return places
}

// dropPages forgets all tasks, which must have been released. The next one added starts a new page.
func (tt *taskTable) dropPages() {
	tt.base, tt.pages, tt.firstPage = tt.end, nil, page{}
}
