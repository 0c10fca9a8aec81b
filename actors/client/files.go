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

	"github.com/muster/muster/actors/internal/blob"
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

func (c *Client) blobs(job messages.JobRef) blob.Remote {
	return blob.Remote{Conn: c.conn, Job: job, Log: &c.log, Warnings: &c.transferWarnings}
}

func (j *Job) blobs() blob.Remote { return j.client.blobs(j.ref) }

// uniquePrefix starts the name of a blob that is not named by its content.
const uniquePrefix = "data-"

func headerOf(data *messages.Data) blob.Header {
	return blob.Header{Name: data.Blob, Size: int64(data.BlobSize), Shared: !strings.HasPrefix(data.Blob, uniquePrefix)}
}

// sendFiles starts to upload files. An error about one of them starts with prefix.
func (o *outgoing) sendFiles(files []messages.File, prefix string) error {
	for i := range files {
		path := files[i].Path
		source := blob.Source{Header: headerOf(&files[i].Data), Open: func() (*os.File, error) { return os.Open(path) }}
		source.Path = path
		if err := o.send(source, fmt.Sprintf("%scannot send %q", prefix, path)); err != nil {
			return err
		}
	}
	return nil
}

// sendBytes starts to upload content, which must not be changed afterwards.
func (o *outgoing) sendBytes(data *messages.Data, content []byte) error {
	return o.send(blob.Source{Header: headerOf(data), Content: bytes.NewReader(content)}, "cannot send its data")
}

func blobOf(content []byte) messages.Data {
	digest := sha256.Sum256(content)
	return messages.Data{Blob: hex.EncodeToString(digest[:]), BlobSize: uint64(len(content))}
}

// dataOf returns content as it goes into a task: nothing if empty, itself if small, else a blob that has yet to be uploaded.
func dataOf(content []byte) (data *messages.Data, isBlob bool) {
	switch {
	case len(content) == 0:
		return nil, false
	case len(content) <= messages.InlineBytes:
		return &messages.Data{Inline: content}, false
	}
	// No other task reads this blob, so it is not worth a hash.
	return &messages.Data{Blob: uniquePrefix + rand.Text(), BlobSize: uint64(len(content))}, true
}

// sendData is dataOf, and waits for the upload.
func sendData(ctx context.Context, s *submission, content []byte) (*messages.Data, error) {
	data, isBlob := dataOf(content)
	if !isBlob {
		return data, nil
	}
	return data, s.upload(ctx, data, bytes.NewReader(content))
}

// sendData is dataOf, and starts the upload. Blocks of --pipe go one after another: the driver makes room
// for each by deleting earlier ones, so a later block must not take the room of the one that it waits for.
func (o *outgoing) sendData(content []byte) (*messages.Data, error) {
	if o.s.readsBlocks() {
		return sendData(o.ctx, o.s, content)
	}
	data, isBlob := dataOf(content)
	if !isBlob {
		return data, nil
	}
	return data, o.sendBytes(data, content)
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
		if err := saveFile(ctx, root, &r.files[i], Output{job: r.Stdout.job, data: &r.files[i].Data, ahead: r.filesAhead}); err != nil {
			return fmt.Errorf("task %d: cannot save %q: %w", r.Number, r.files[i].Path, err)
		}
	}
	return nil
}

func saveFile(ctx context.Context, root *os.Root, file *messages.File, source Output) error {
	folder := filepath.Dir(file.Path)
	if err := root.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	partial := filepath.Join(folder, ".muster-"+rand.Text())
	content, err := root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(file.Mode).Perm())
	if err != nil {
		return err
	}
	err = errors.Join(source.CopyTo(ctx, content), content.Close())
	if err == nil {
		err = root.Rename(partial, file.Path)
	}
	if err != nil {
		_ = root.Remove(partial)
	}
	return err
}
