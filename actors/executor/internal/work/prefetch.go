package work

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	weighted "golang.org/x/sync/semaphore"

	"github.com/muster/muster/actors/internal/blob"
	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/messages"
)

// Prefetching brings blobs into the cache before they are opened: many at once, and those of a task that has
// yet to start. It only saves time. Whatever it fails to bring is fetched when it is opened, which reports the error.

const (
	// prefetchBytes is about what one prefetch has on its way at once. A batch counts as at least a sixteenth.
	prefetchBytes = 8 << 20
	// busyLinkBytes is from where the files that started attempts wait for are taken to fill the link.
	busyLinkBytes = 4 << 20
	// aheadPause is how often the large files of later tasks look whether the link is free.
	aheadPause = 20 * time.Millisecond
)

// prefetchRoom is how much may be fetched before any of it is used. More would be evicted, or crowd the disk.
func (j *Job) prefetchRoom() int64 {
	if j.env.isLocal() || j.ranShort.Load() {
		return 0
	}
	free, _ := shortage.Space(os.TempDir())
	return int64(min(j.env.Cache.limit/2, uint64(max(free, 0)/8)))
}

// prefetchFirst brings as many of the first blobs as there is room for. It returns how many it has dealt with, at least one.
func (j *Job) prefetchFirst(ctx context.Context, total int, data func(i int) *messages.Data) (count int) {
	if total == 1 {
		return 1
	}
	var parts []blob.Part
	for room := j.prefetchRoom(); count < total; count++ {
		if d := data(count); d.Blob != "" {
			if room -= int64(d.BlobSize); room <= 0 {
				break
			}
			parts = append(parts, blob.Part{Name: d.Blob, Length: d.BlobSize})
		}
	}
	if len(parts) > 1 {
		j.prefetch(ctx, parts)
	}
	return max(count, 1)
}

// prefetch returns once each blob is in the cache, has failed, or is being fetched by somebody else.
func (j *Job) prefetch(ctx context.Context, parts []blob.Part) {
	parts = slices.DeleteFunc(parts, func(part blob.Part) bool { return j.env.Cache.has(part.Name) })
	slices.SortStableFunc(parts, func(a, b blob.Part) int { return cmp.Compare(a.Length, b.Length) })
	flight := weighted.NewWeighted(prefetchBytes)
	var fetches errgroup.Group
	for batch := range blob.Batches(parts) {
		weight := min(max(batch[0].Size(), prefetchBytes/16), prefetchBytes)
		if flight.Acquire(ctx, weight) != nil {
			break
		}
		fetches.Go(func() error {
			defer flight.Release(weight)
			j.cacheBatch(ctx, batch)
			return nil
		})
	}
	_ = fetches.Wait()
}

func (j *Job) cacheBatch(ctx context.Context, batch []blob.Part) {
	cache := j.env.Cache
	dir, err := cache.folder()
	if err != nil {
		return
	}
	batch = slices.DeleteFunc(slices.Clone(batch), func(part blob.Part) bool { return !cache.reserve(part.Name) })
	var contents [][]byte
	if len(batch) > 1 {
		contents, err = j.blobs().Fetch(ctx, batch)
	}
	for i, part := range batch {
		file, fillErr := cache.fill(dir, part.Name, func(to io.Writer) error {
			if len(batch) == 1 {
				return j.blobs().Download(ctx, part.Name, 0, to)
			} else if err != nil {
				return err
			}
			_, err := to.Write(contents[i])
			return err
		})
		if fillErr == nil {
			_ = file.Close()
		}
	}
}

// upcoming has the inputs of a job's tasks whose files are to be fetched ahead.
type upcoming struct {
	mu     sync.Mutex
	inputs [][]byte
	// ctx is nil until there are some, and cancel is called by stop.
	ctx    context.Context
	cancel context.CancelFunc
}

// FetchAhead starts to fetch the files of a task that has no core yet, given its encoded input. It does not block.
func (j *Job) FetchAhead(input []byte) {
	if command := j.Work.Command; command == nil || !command.Scratch || j.env.isLocal() {
		return
	}
	u := &j.upcoming
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.ctx == nil {
		u.ctx, u.cancel = context.WithCancel(context.Background())
	}
	if u.inputs = append(u.inputs, input); len(u.inputs) == 1 {
		go j.fetchUpcoming(u.ctx)
	}
}

// stop gives up what is being fetched ahead, and the room that it holds.
func (u *upcoming) stop() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.ctx != nil {
		u.cancel()
		u.ctx = nil
	}
}

func (u *upcoming) take() (inputs [][]byte) {
	u.mu.Lock()
	defer u.mu.Unlock()
	inputs, u.inputs = u.inputs, nil
	return inputs
}

// fetchUpcoming fetches small files at once, and large ones when they do not hold up those that are needed now.
func (j *Job) fetchUpcoming(ctx context.Context) {
	var small, large []blob.Part
	room := j.prefetchRoom()
	inputs := j.upcoming.take()
	// Each running command may have a successor, and their files must fit together.
	room = room / int64(max(j.env.live.count(), len(inputs))) * int64(len(inputs))
	for _, encoded := range inputs {
		var input messages.TaskInput
		_ = input.Unmarshal(encoded) // a garbled task fails when it runs
		for _, file := range input.Files {
			part := blob.Part{Name: file.Data.Blob, Length: file.Data.BlobSize}
			if part.Size() >= room {
				continue
			}
			if room -= part.Size(); part.Size() <= blob.ChunkBytes {
				small = append(small, part)
			} else {
				large = append(large, part)
			}
		}
	}
	j.prefetch(ctx, small)
	for len(large) > 0 && j.awaitFreeLink(ctx) {
		count := 1
		for bytes := large[0].Size(); count < len(large) && bytes+large[count].Size() <= prefetchBytes; count++ {
			bytes += large[count].Size()
		}
		j.prefetch(ctx, large[:count:count])
		large = large[count:]
	}
}

// awaitFreeLink pauses at least once, so that attempts which were launched in the same moment go first.
func (j *Job) awaitFreeLink(ctx context.Context) bool {
	for {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(aheadPause):
		}
		if j.env.awaitedBytes.Load() < busyLinkBytes {
			return true
		}
	}
}
