package work

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/internal/blob"
	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/messages"
)

// sharedFiles is the folder with a job's base files or broadcast values. It is a copy of the
// cache's, so that neither eviction nor a task that writes to a file can harm another job.
type sharedFiles struct {
	// staging is held while the folder is filled. Once staged is set, dir and broadcasts never change.
	staging    semaphore
	staged     atomic.Bool
	dir        string
	broadcasts map[string]*call.Broadcast
}

// stage fills the folder on first use. If that fails, the next call goes on with the files that are missing.
func (s *sharedFiles) stage(ctx context.Context, j *Job, files []messages.File) (_ string, err error) {
	if s.staged.Load() {
		return s.dir, nil
	}
	if err := s.staging.acquire(ctx); err != nil {
		return "", err
	}
	defer s.staging.release()
	if s.staged.Load() {
		return s.dir, nil
	}
	if s.dir == "" {
		if s.dir, err = j.env.Cache.NewFolder(); err != nil {
			return "", err
		}
	}
	if err := j.place(ctx, s.dir, files); err != nil {
		return "", err
	}
	s.broadcasts = map[string]*call.Broadcast{}
	for i := range files {
		s.broadcasts[files[i].Path] = &call.Broadcast{Path: filepath.Join(s.dir, files[i].Path)}
	}
	s.staged.Store(true)
	return s.dir, nil
}

// release needs no lock, since no attempt of the job is running.
func (s *sharedFiles) release() {
	if s.dir != "" {
		go removeFolder(s.dir)
	}
}

// place copies files from the cache into a folder.
func (j *Job) place(ctx context.Context, dir string, files []messages.File) error {
	for i := range files {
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
	content, err := j.env.Cache.Open(ctx, file.Data.Blob, func(to io.Writer) error {
		return blob.Download(ctx, j.env.Driver.Conn, j.ref(), file.Data.Blob, 0, to)
	})
	if err != nil {
		return err
	}
	defer content.Close()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return runner.WriteExecutable(path, content, fs.FileMode(file.Mode).Perm()|0o400)
}

// removeFolder also removes what a task has made read-only. What still remains goes with the executor's folder.
func removeFolder(dir string) {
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
