package work

import (
	"bytes"
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/messages"
)

// A command writes in its scratch folder itself, so muster cannot make it wait when the disk is full: it fails.
// If the job's other tasks, their results or the cache may have taken the room, the task was crowded out. It
// then runs once more at no cost, while no other task of its job does, and that attempt's result stands.

// noRoomMessages are the C library's words for ENOSPC and EDQUOT, in lower case.
var noRoomMessages = [][]byte{[]byte("no space left on device"), []byte("quota exceeded")}

// beforeCommand is called when a command's input files are in place, before each try to start it.
func (c *claim) beforeCommand(ctx context.Context, files *taskFiles) (err error) {
	if !files.scratch || c.inGang || c.watch != nil {
		return nil
	}
	if c.alone {
		err = c.clearDisk(ctx, files.dir)
	}
	c.watch = shortage.WatchTemp()
	return err
}

// wasCrowdedOut is called as soon as a command has ended. If it returns true, the attempt must give way.
func (f *taskFiles) wasCrowdedOut(process *runner.Process, outcome *messages.Outcome) bool {
	c, crowding := f.room, &f.job.crowding
	if c.watch == nil || outcome.Cause != messages.Exited && outcome.Cause != messages.Signalled {
		return false
	}
	wasFull := c.watch.WasFull()
	if !wasFull && !f.complainsOfRoom(process) {
		return false
	}
	hadCache, crowded := f.job.env.Cache.spare(), false
	c.update(func() {
		if c.alone {
			crowding.ignoresComplaints = crowding.ignoresComplaints || !wasFull
			return
		}
		if crowded = (wasFull || !crowding.ignoresComplaints) && (hadCache || crowding.entered > 1); crowded {
			if crowding.crowdedOut == nil {
				crowding.crowdedOut = map[uint64]bool{}
			}
			crowding.crowdedOut[c.index] = true
			crowding.lower()
		}
	})
	return crowded
}

// complainsOfRoom covers the programs that remove their unfinished file before they exit, as gzip does, so
// that the disk is no longer full when muster looks.
func (f *taskFiles) complainsOfRoom(process *runner.Process) bool {
	end := fileTail(f.stderr)
	if end == nil {
		end = tail(process.Stderr(), process.Stderr().Size())
	}
	if end == nil {
		return false
	}
	text := bytes.ToLower(end.Inline)
	return slices.ContainsFunc(noRoomMessages, func(message []byte) bool { return bytes.Contains(text, message) })
}

// clearDisk gives an attempt that runs alone all the room that muster can free: the cache, and the results
// that a local run's reader has yet to take.
func (c *claim) clearDisk(ctx context.Context, scratch string) error {
	env := c.job.env
	env.Cache.spare()
	reader := env.Driver.Reader
	if reader == nil {
		return nil
	}
	own, busyAt := folderBytes(scratch), env.Clock.Now()
	return roomPauses.While(ctx, shortage.Is, func() error {
		if reader.Busy.Load() > 0 {
			busyAt = env.Clock.Now()
		}
		free, total := shortage.Space(scratch)
		if total-free-own < nearlyFull || env.Clock.Now()-busyAt > localRoomPatience {
			return nil
		}
		return shortage.ErrBusy
	})
}

// folderBytes is the room that removing a folder would free.
func folderBytes(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				total += allocated(info)
			}
		}
		return nil
	})
	return total
}

// allocated is a file's share of its blocks, which it may have in common with hard links.
func allocated(info fs.FileInfo) int64 {
	const blockBytes = 512
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Blocks * blockBytes / max(int64(stat.Nlink), 1)
	}
	return info.Size()
}
