package work

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/actors/internal/runner"
	"github.com/muster/muster/messages"
)

// sharedFiles is the folder with a job's base files or broadcast values. It is a copy of the
// cache's, so that neither eviction nor a task that writes to a file can harm another job.
type sharedFiles struct {
	mu         sync.Mutex
	dir        string
	broadcasts map[string]*call.Broadcast
}

// stage fills the folder on first use. If that fails, the next attempt tries again.
func (s *sharedFiles) stage(ctx context.Context, j *Job, files []messages.File) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dir != "" {
		return s.dir, nil
	}
	dir, err := j.env.Cache.NewFolder()
	if err != nil {
		return "", err
	}
	if err := j.place(ctx, dir, files); err != nil {
		removeFolder(dir)
		return "", err
	}
	s.dir, s.broadcasts = dir, map[string]*call.Broadcast{}
	for i := range files {
		s.broadcasts[files[i].Path] = &call.Broadcast{Path: filepath.Join(dir, files[i].Path)}
	}
	return dir, nil
}

func (s *sharedFiles) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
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
		return nil // named twice
	}
	content, err := j.env.Cache.Open(ctx, file.Data.Blob, func(to io.Writer) error {
		return api.Download(ctx, j.env.Driver.Conn, j.ref(), file.Data.Blob, 0, to)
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
