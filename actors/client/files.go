package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/actors/internal/filetree"
	"github.com/muster/muster/messages"
)

// currentFolder follows links anywhere, since the submitter's files are the submitter's to send.
type currentFolder struct{}

func (currentFolder) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }
func (currentFolder) Open(path string) (*os.File, error)    { return os.Open(path) }

// scanFiles hashes a file, or all the files of a folder.
func scanFiles(path string) (files []messages.File, err error) {
	if !filepath.IsLocal(path) || slices.Contains(strings.Split(path, "/"), "..") {
		return nil, fmt.Errorf("the file to send, %q, may lie outside the current folder; use a relative path with no \"..\" in it", path)
	}
	err = filetree.Walk(currentFolder{}, path, func(path string, content *os.File, info fs.FileInfo) error {
		digest := sha256.New()
		size, err := io.Copy(digest, content)
		data := messages.Data{Blob: hex.EncodeToString(digest.Sum(nil)), BlobSize: uint64(size)}
		files = append(files, messages.File{Path: path, Mode: uint32(info.Mode().Perm()), Data: data})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	return files, nil
}

var errUnreadable = errors.New("cannot send a file")

func uploadFiles(ctx context.Context, s *submission, files []messages.File) error {
	for i := range files {
		content, err := os.Open(files[i].Path)
		if err != nil {
			return err
		}
		if err := errors.Join(s.upload(ctx, &files[i].Data, content), content.Close()); err != nil {
			return fmt.Errorf("cannot send %q: %w", files[i].Path, err)
		}
	}
	return nil
}

func blobOf(content []byte) messages.Data {
	digest := sha256.Sum256(content)
	return messages.Data{Blob: hex.EncodeToString(digest[:]), BlobSize: uint64(len(content))}
}

// sendData returns content as it goes into a task: itself if small, else a blob that it uploads.
func sendData(ctx context.Context, s *submission, content []byte) (*messages.Data, error) {
	if len(content) == 0 {
		return nil, nil
	}
	if len(content) <= messages.InlineBytes {
		return &messages.Data{Inline: content}, nil
	}
	// No other task reads this blob, so it is not worth a hash.
	data := &messages.Data{Blob: "data-" + rand.Text(), BlobSize: uint64(len(content))}
	return data, s.upload(ctx, data, bytes.NewReader(content))
}

// Files lists the paths of the files that the task returned.
func (r *Result) Files() (paths []string) {
	for i := range r.files {
		paths = append(paths, r.files[i].Path)
	}
	return paths
}

// SaveFiles writes the files that the task returned below dir. Each appears whole or not at all,
// and none outside dir, even by way of a symbolic link.
func (r *Result) SaveFiles(ctx context.Context, dir string) error {
	if len(r.files) == 0 {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for i := range r.files {
		if err := saveFile(ctx, root, r.Stdout.job, &r.files[i]); err != nil {
			return fmt.Errorf("task %d: cannot save %q: %w", r.Number, r.files[i].Path, err)
		}
	}
	return nil
}

func saveFile(ctx context.Context, root *os.Root, job *Job, file *messages.File) error {
	folder := filepath.Dir(file.Path)
	if err := root.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	partial := filepath.Join(folder, ".muster-"+rand.Text())
	content, err := root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(file.Mode).Perm())
	if err != nil {
		return err
	}
	err = errors.Join(Output{job: job, data: &file.Data}.CopyTo(ctx, content), content.Close())
	if err == nil {
		err = root.Rename(partial, file.Path)
	}
	if err != nil {
		_ = root.Remove(partial)
	}
	return err
}
