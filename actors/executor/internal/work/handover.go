package work

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/internal/shortage"
)

// handOver makes a blob of a file that a task of a local run returns. The driver keeps its blobs on the same disk
// as the scratch folders, so it is handed the file itself: a copy would need the room twice.
func (f *taskFiles) handOver(ctx context.Context, name string, content *os.File, info fs.FileInfo) error {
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
	if err != nil {
		return err
	}
	return f.job.env.Driver.Adopt(f.job.Job, name, file)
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
	file, err := shortage.NewBlobFile()
	if err != nil {
		return nil, err
	}
	if _, err := io.CopyN(file, io.NewSectionReader(content, 0, size), size); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
