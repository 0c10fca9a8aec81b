package shortage

import "testing"

func TestAWatchSeesADiskThatWasFullForAMoment(t *testing.T) {
	const size = 1 << 20
	var free int64
	defer func(real func() int64) { tempSpace = real }(tempSpace)
	tempSpace = func() int64 { return free }
	release := func() (done func()) {
		done = Freeing(size)
		free += size
		return done
	}
	for name, story := range map[string]func(){
		"nothing is freed":            func() {},
		"a file is freed":             func() { release()() },
		"the freeing is unfinished":   func() { t.Cleanup(release()) },
		"two files are freed at once": func() { first, second := release(), release(); second(); first() },
	} {
		for _, before := range []int64{0, size} {
			pending := temp.announced.Load() - temp.settled.Load()
			free = before + pending
			watch := WatchTemp()
			story()
			if got := watch.WasFull(); got != (before == 0) {
				t.Errorf("%s, with %d bytes free before: WasFull is %v", name, before, got)
			}
			watch.Stop()
		}
	}
}
