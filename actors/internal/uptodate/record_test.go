package uptodate

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// newProcess returns the record of a folder as a process that has just started sees it.
func newProcess(dir string) *record { return new(Records).of(dir) }

// latest looks a task up as if it had just been sent.
func latest(r *record, key string) (entry, error) {
	r.epoch.Add(1)
	return r.find(key)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func touch(t *testing.T, dir, name string) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o666))
}

func logsOf(t *testing.T, dir string) (paths []string, size int64) {
	t.Helper()
	names, err := newProcess(dir).logs()
	must(t, err)
	for _, name := range names {
		path := filepath.Join(dir, recordFolder, name)
		s, err := stat(path)
		must(t, err)
		paths, size = append(paths, path), size+s.size
	}
	return paths, size
}

func TestProcessesAgreeThroughMergesAndRestarts(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	processes := []*record{newProcess(dir), newProcess(dir), newProcess(dir)}
	want := map[string]digest{}
	for i := range 5 {
		touch(t, dir, fmt.Sprint(i))
	}
	for step := 1; step <= 1500; step++ {
		at, key := random.IntN(len(processes)), fmt.Sprint(random.IntN(5))
		r := processes[at]
		got, err := latest(r, key)
		if err != nil || got.digest(0) != want[key] {
			t.Fatalf("step %d: task %s has %d (%v), want %d", step, key, got.digest(0), err, want[key])
		}
		switch choice := random.IntN(100); {
		case choice < 45:
			want[key] = digest(step)
			must(t, r.succeed(key, []digest{digest(step)}))
		case choice < 90:
			delete(want, key)
			must(t, r.erase(key))
		case choice < 99:
			processes[at] = newProcess(dir)
		default:
			r.tidy()
		}
	}
}

func TestNoWriteIsLostToAMergeAtTheSameTime(t *testing.T) {
	dir := t.TempDir()
	var writers sync.WaitGroup
	for w := range 4 {
		key := fmt.Sprint(w)
		touch(t, dir, key)
		writers.Go(func() {
			r, reader := newProcess(dir), newProcess(dir)
			for i := digest(1); i <= 100; i++ {
				if err := r.succeed(key, []digest{i}); err != nil {
					t.Error(err)
				}
				if i%20 == digest(w) {
					r.tidy()
				}
				if got, err := latest(reader, key); err == nil && got.digest(0) != i {
					t.Errorf("writer %d wrote %d, and another process reads %d", w, i, got.digest(0))
				}
			}
		})
	}
	writers.Wait()
}

func TestAnErasureBeatsASuccessFromAHostWhoseClockIsAhead(t *testing.T) {
	dir := t.TempDir()
	must(t, newProcess(dir).append(appendFrame(nil, "out", newEntry(1<<63, []digest{1}))))
	must(t, newProcess(dir).erase("out"))
	if got, err := latest(newProcess(dir), "out"); err != nil || got.succeeded() {
		t.Errorf("%q, %v", got, err)
	}
}

func TestAKilledMergeRevivesNoSuccess(t *testing.T) {
	dir := t.TempDir()
	must(t, newProcess(dir).succeed("out", []digest{1}))
	paths, _ := logsOf(t, dir)
	success, err := os.ReadFile(paths[0])
	must(t, err)
	must(t, newProcess(dir).erase("out"))
	must(t, newProcess(dir).merge())
	must(t, os.WriteFile(filepath.Join(dir, recordFolder, "left"+sealedLog), success, 0o666))
	if got, err := latest(newProcess(dir), "out"); err != nil || got.succeeded() {
		t.Errorf("%q, %v", got, err)
	}
}

func TestDamageAnywhereRevivesNoSuccessAndIsMended(t *testing.T) {
	success := appendFrame(nil, "out", newEntry(1, []digest{1}))
	log := appendFrame(bytes.Clone(success), "out", newEntry(2, nil))
	for at := range log {
		dir, damaged := t.TempDir(), bytes.Clone(log)
		damaged[at] ^= 0x10
		must(t, newProcess(dir).append(damaged))
		r := newProcess(dir)
		if got, err := latest(r, "out"); err == nil || got.succeeded() {
			t.Fatalf("with byte %d damaged: %q, %v", at, got, err)
		}
		if at%16 != 0 {
			continue // each mending syncs
		}
		must(t, r.succeed("other", []digest{7}))
		r = newProcess(dir)
		old, _ := latest(r, "out")
		if got, err := latest(r, "other"); err != nil || got.digest(0) != 7 || old.succeeded() {
			t.Fatalf("after byte %d was damaged: %q and %q, %v", at, old, got, err)
		}
	}
}

func TestAnUnfinishedFrameIsNoDamage(t *testing.T) {
	whole := appendFrame(nil, "a", newEntry(1, []digest{1}))
	next := appendFrame(nil, "b", newEntry(1, []digest{2}))
	for cut := range next {
		for _, tail := range [][]byte{next[:cut], make([]byte, cut)} {
			if read, err := readFrames(append(bytes.Clone(whole), tail...), func(string, entry) {}); read != len(whole) || err != nil {
				t.Fatalf("with the tail %q: %d bytes, %v", tail, read, err)
			}
		}
	}
}

func TestTheRecordStaysSmallOverManyRuns(t *testing.T) {
	dir := t.TempDir()
	touch(t, dir, "kept")
	must(t, newProcess(dir).succeed("kept", []digest{1}))
	for run := range 60 {
		r := newProcess(dir)
		for task := range 50 { // their outputs are gone, as if each run cleaned up after itself
			must(t, r.succeed(fmt.Sprint(run, "-", task), make([]digest, 50)))
		}
		if paths, size := logsOf(t, dir); len(paths) > maxIdleLogs+1 || size > minMergeBytes {
			t.Fatalf("after run %d there are %d logs of %d bytes", run, len(paths), size)
		}
	}
	r := newProcess(dir)
	for range 300 {
		must(t, r.succeed("kept", make([]digest, 500)))
	}
	if _, size := logsOf(t, dir); size > 2*minMergeBytes {
		t.Errorf("one process has written %d bytes", size)
	}
	if got, err := latest(newProcess(dir), "kept"); err != nil || got.digests() != 500 {
		t.Errorf("%d digests, %v", got.digests(), err)
	}
}

func TestDeletingTheRecordIsSeen(t *testing.T) {
	dir := t.TempDir()
	r := newProcess(dir)
	must(t, r.succeed("a", []digest{1}))
	must(t, os.RemoveAll(r.folder))
	if got, err := latest(r, "a"); got != "" || err != nil {
		t.Errorf("%q, %v", got, err)
	}
	must(t, r.succeed("a", []digest{2}))
	if got, err := latest(newProcess(dir), "a"); got.digest(0) != 2 || err != nil {
		t.Errorf("%q, %v", got, err)
	}
}

func TestTheRecordIsAsOpenAsItsWorkFolder(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o770))
	r := newProcess(dir)
	must(t, r.succeed("a", []digest{1}))
	info, err := os.Stat(r.folder)
	if must(t, err); info.Mode().Perm() != 0o770 {
		t.Errorf("its mode is %v", info.Mode())
	}
}

func FuzzReadFrames(f *testing.F) {
	f.Add(appendFrame(appendFrame(nil, "a", newEntry(1, []digest{1, 2})), "b", newEntry(2, nil)))
	f.Fuzz(func(t *testing.T, log []byte) {
		var again []byte
		read, _ := readFrames(log, func(key string, e entry) {
			e.digest(e.digests())
			again = appendFrame(again, key, e)
		})
		if !bytes.Equal(again, log[:read]) {
			t.Errorf("read %q as %q", log[:read], again)
		}
	})
}
