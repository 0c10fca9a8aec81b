package store_test

import (
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

func TestBlobsOfAnySizeReadBack(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *store.Store) {
		const frame = 64<<10 - 4
		job, random := newJob(t, s, 0), rand.NewChaCha8([32]byte{})
		for i, size := range []int{0, 1, frame - 1, frame, frame + 1, 3 * frame} {
			content, name := make([]byte, size), string(rune('a'+i))
			_, _ = random.Read(content)
			check(t, job.PutBlob(name, iotest.DataErrReader(strings.NewReader(string(content)))))
			putBlob(t, job, name, "a repeat changes nothing")
			got, err := readBlob(job, name)
			check(t, err)
			equal(t, "content", got, string(content))

			blob, err := job.OpenBlob(name)
			check(t, err)
			tail := make([]byte, size)
			n, err := blob.ReadAt(tail, int64(size+1)/2)
			if size > 0 {
				refused(t, err, io.EOF)
			}
			equal(t, "second half", tail[:n], content[(size+1)/2:])
			check(t, blob.Close())
		}
	})
}

func TestBlobIsWholeOrAbsentAndNamesAreNotPaths(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *store.Store) {
		job := newJob(t, s, 0)
		room := s.Room()
		cut := io.MultiReader(strings.NewReader(strings.Repeat("x", 100_000)), iotest.ErrReader(io.ErrUnexpectedEOF))
		refused(t, job.PutBlob("out", cut), io.ErrUnexpectedEOF)
		equal(t, "present", hasBlob(t, job, "out"), false)
		equal(t, "room", s.Room(), room)
		for _, name := range []string{"", "..", "../1.log", "a/b", ".hidden", "a\n", strings.Repeat("a", 129)} {
			refused(t, job.PutBlob(name, strings.NewReader("")), nil, "cannot name a blob")
			_, err := job.OpenBlob(name)
			refused(t, err, nil, "cannot name a blob")
		}
	})
}

func TestSpoolIsAdopted(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *store.Store) {
		file, err := os.Create(filepath.Join(t.TempDir(), "spool"))
		check(t, err)
		check(t, os.Remove(file.Name()))
		_, err = file.WriteString("spooled")
		check(t, err)
		job := newJob(t, s, 0)
		check(t, job.AdoptBlob("out", file))
		content, err := readBlob(job, "out")
		check(t, err)
		equal(t, "content", content, "spooled")
		check(t, job.End(failedEnd))
		refused(t, file.Close(), os.ErrClosed)
	})
}

func TestInputsAreSharedWhileAJobHoldsThem(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *store.Store) {
		link := func(job *store.Job, name string) bool {
			linked, err := job.LinkBlob(name)
			check(t, err)
			return linked
		}
		remove := func(job *store.Job) {
			check(t, job.End(failedEnd))
			check(t, s.Remove(job))
		}
		first, second, third := newJob(t, s, 0), newJob(t, s, 0), newJob(t, s, 0)
		equal(t, "before the upload", link(second, someContent), false)
		putBlob(t, first, someContent, "input")
		putBlob(t, first, "out", "output")
		equal(t, "an input and an output", []bool{link(second, someContent), link(second, "out")}, []bool{true, false})
		remove(first)
		content, err := readBlob(second, someContent)
		check(t, err)
		equal(t, "content", content, "input")
		remove(second)
		equal(t, "after its last job", link(third, someContent), false)
	})
}

func TestBlobsOfLosingAttemptsDoNotPileUp(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *store.Store) {
		spec := messages.JobSpec{Work: messages.Work{Command: &messages.Command{BaseFiles: []messages.File{{Data: messages.Data{Blob: "base"}}}}}}
		job, _, err := s.Create(spec)
		check(t, err)
		putBlob(t, job, "base", "script")
		stdin, c := putBlob(t, job, "stdin", "block"), new(messages.TaskChunk)
		c.Add(&messages.TaskInput{Data: &stdin})
		check(t, job.AppendTasks(t.Context(), c))
		winner := printing(0, putBlob(t, job, "winner", "1"))
		killed := printing(0, putBlob(t, job, "killed", "2"))
		putBlob(t, job, "orphan", "3")
		record(t, job, winner, printing(0, putBlob(t, job, "loser", "4")), winner)
		job.DropBlobs([]string{killed.Outcome.Stdout.Blob})

		present := func() (names []string) {
			check(t, s.Sync())
			for _, name := range []string{"base", "stdin", "winner", "loser", "killed", "orphan"} {
				if hasBlob(t, job, name) {
					names = append(names, name)
				}
			}
			return names
		}
		equal(t, "while it runs", present(), []string{"base", "stdin", "winner", "orphan"})
		check(t, job.End(succeededEnd))
		equal(t, "after its end", present(), []string{"base", "stdin", "winner"})
		refused(t, job.PutBlob("late", strings.NewReader("")), store.ErrEnded)
	})
}

func TestUploadSurvivesARestartUntilTheJobEnds(t *testing.T) {
	s, disk := openSimulated(t, t.TempDir())
	job := newJob(t, s, 0)
	putBlob(t, job, "orphan", "text")
	reported := putBlob(t, job, "reported", "text")
	for seed := range uint64(10) {
		s := open(t, disk.PowerLoss(rand.New(rand.NewPCG(seed, 0))))
		job := s.Job(1)
		check(t, job.AppendTasks(t.Context(), chunk(0, 1)))
		record(t, job, printing(0, reported))
		check(t, job.End(succeededEnd))
		check(t, s.Sync())
		equal(t, "kept", []bool{hasBlob(t, job, "reported"), hasBlob(t, job, "orphan")}, []bool{true, false})
	}
}
