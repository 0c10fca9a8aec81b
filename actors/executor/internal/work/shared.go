package work

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/messages"
)

// sharedFiles is the folder with a job's base files or broadcast values. It is a copy of the
// cache's, so that neither eviction nor a task that writes to a file can harm another job.
type sharedFiles struct {
	// staging is held while the folder is filled, and guards dir.
	staging semaphore
	dir     string
	// staged is nil until the folder is full, and again once a file has gone from it.
	staged atomic.Pointer[stagedFiles]
}

// stagedFiles never changes.
type stagedFiles struct {
	dir        string
	broadcasts map[string]*call.Broadcast
}

// stage fills the folder on first use. If that fails, the next call goes on with the files that are missing.
func (s *sharedFiles) stage(ctx context.Context, j *Job, files []messages.File) (_ *stagedFiles, err error) {
	if staged := s.staged.Load(); staged != nil {
		return staged, nil
	}
	if err := s.staging.acquire(ctx); err != nil {
		return nil, err
	}
	defer s.staging.release()
	if staged := s.staged.Load(); staged != nil {
		return staged, nil
	}
	if s.dir == "" || !exists(s.dir) {
		if s.dir, err = j.env.Cache.NewFolder(); err != nil {
			return nil, err
		}
	}
	if err := j.place(ctx, s.dir, files); err != nil {
		return nil, err
	}
	staged := &stagedFiles{dir: s.dir, broadcasts: map[string]*call.Broadcast{}}
	for i := range files {
		staged.broadcasts[files[i].Path] = &call.Broadcast{Path: filepath.Join(s.dir, files[i].Path)}
	}
	s.staged.Store(staged)
	return staged, nil
}

// verify reports whether the files are all still there. If not, the next stage fetches those that have gone.
func (s *sharedFiles) verify(staged *stagedFiles) bool {
	for _, file := range staged.broadcasts {
		if !exists(file.Path) {
			s.staged.CompareAndSwap(staged, nil)
			return false
		}
	}
	return true
}

// release needs no lock, since no attempt of the job is running.
func (s *sharedFiles) release() {
	if s.dir != "" {
		go removeFolder(s.dir)
	}
}

// place copies files from the cache into a folder.
func (j *Job) place(ctx context.Context, dir string, files []messages.File) error {
	var bytes int64
	for i := range files {
		bytes += int64(files[i].Data.BlobSize)
	}
	j.env.awaitedBytes.Add(bytes)
	defer j.env.awaitedBytes.Add(-bytes)
	prefetched := 0
	for i := range files {
		if i == prefetched {
			prefetched += j.prefetchFirst(ctx, len(files)-i, func(k int) *messages.Data { return &files[i+k].Data })
		}
		if err := j.placeOne(ctx, dir, &files[i]); err != nil {
			return fmt.Errorf("cannot receive %q: %w", files[i].Path, err)
		}
	}
	return nil
}

func (j *Job) placeOne(ctx context.Context, dir string, file *messages.File) error {
	if !filepath.IsLocal(file.Path) {
		return errors.New("it lies outside the task's folder")
	}
	path := filepath.Join(dir, file.Path)
	if _, err := os.Lstat(path); err == nil {
		return nil // named twice, or placed by an earlier try
	} else if shortage.Is(err) {
		return err
	}
	content, err := j.open(ctx, dir, &file.Data)
	if err != nil {
		return err
	}
	defer content.Close()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return runner.WriteExecutable(path, content, fs.FileMode(file.Mode).Perm()|0o400)
}

// open reads a blob that is to be copied into a folder. It goes by way of the cache unless the disk is
// short of room for a second copy. It fails early rather than fill the disk under other tasks.
func (j *Job) open(ctx context.Context, dir string, data *messages.Data) (io.ReadCloser, error) {
	fetch := func(to io.Writer) error { return j.blobs().Download(ctx, data.Blob, 0, to) }
	free, _ := shortage.Space(dir)
	switch size := int64(data.BlobSize); {
	case size > free:
		return nil, fmt.Errorf("%s: %w", os.TempDir(), syscall.ENOSPC)
	case size <= free/4 && !j.ranShort.Load():
		return j.env.Cache.Open(ctx, data.Blob, fetch)
	}
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(fetchVerified(data.Blob, writer, fetch)) }()
	return reader, nil
}

// fetchVerified fails unless what was fetched has the SHA-256 that is its name.
func fetchVerified(name string, to io.Writer, fetch func(io.Writer) error) error {
	digest := sha256.New()
	err := fetch(io.MultiWriter(to, digest))
	if err == nil && hex.EncodeToString(digest.Sum(nil)) != name {
		return errors.New("it changed while it was being sent")
	}
	return err
}

// removeFolder also removes what a task has made read-only. What still remains goes with the executor's folder.
func removeFolder(dir string) {
	defer shortage.Freeing(folderBytes(dir))()
	if os.RemoveAll(dir) == nil {
		return
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}
