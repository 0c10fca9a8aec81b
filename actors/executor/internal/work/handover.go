package work

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/messages"
)

// returnFile makes a blob of a file that a task returns. A local run's driver keeps its blobs on the same disk
// as the scratch folders, so it is handed the file itself: a copy would need the room twice.
func (f *taskFiles) returnFile(ctx context.Context, a *Attempt, name string, content *os.File, info fs.FileInfo) (*messages.Data, error) {
	j := f.job
	if !j.env.isLocal() {
		return j.upload(ctx, name, content, info.Size(), a.owner.Delivering)
	}
	var file *os.File
	var err error
	if f.scratch && hasOneName(info) {
		file, err = duplicate(content)
	} else { // a later task could change it under its other name
		snapshot := func() (err error) {
			file, err = copyToTemp(content, info.Size())
			return err
		}
		err = f.room.await(ctx, snapshot(), snapshot)
	}
	if err == nil {
		err = j.env.Driver.Adopt(j.Job, name, file)
	}
	if err != nil {
		return nil, err
	}
	return &messages.Data{Blob: name, BlobSize: uint64(info.Size())}, nil
}

func hasOneName(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && stat.Nlink == 1
}

func duplicate(file *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}

// copyToTemp returns a file with no name. If it fails, it holds no room.
func copyToTemp(content io.ReaderAt, size int64) (*os.File, error) {
	file, err := os.CreateTemp("", "muster-blob-")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(file.Name()); err == nil {
		_, err = io.CopyN(file, io.NewSectionReader(content, 0, size), size)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
