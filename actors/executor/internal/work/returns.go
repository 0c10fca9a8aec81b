package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"

	"github.com/muster/muster/actors/internal/blob"
	"github.com/muster/muster/actors/internal/filetree"
	"github.com/muster/muster/messages"
)

// returning is one try to send the files that an attempt returns. They travel side by side.
type returning struct {
	*taskFiles
	attempt *Attempt
	// root follows no link out of the scratch folder.
	root       *os.Root
	sender     *blob.Sender
	inlineRoom int64
	files      []messages.File
	receipts   []returnReceipt
}

type returnReceipt struct {
	*blob.Receipt
	// name is the path that the command gave, which may be a folder.
	name string
}

// sendReturns leaves no file open and no upload under way, also when it fails.
func (f *taskFiles) sendReturns(ctx context.Context, a *Attempt, outcome *messages.Outcome) error {
	root, err := os.OpenRoot(f.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	remote := f.job.blobs()
	remote.Waiting = func(error) { a.owner.Delivering() }
	r := returning{taskFiles: f, attempt: a, root: root, sender: remote.NewSender(ctx), inlineRoom: messages.InlineBytes}
	for i := 0; i < len(f.returns) && err == nil; i++ {
		err = returnError(f.returns[i], r.walk(ctx, f.returns[i]))
	}
	r.sender.Flush()
	for _, receipt := range r.receipts {
		if err != nil {
			cancel()
		}
		err = cmp.Or(err, returnError(receipt.name, receipt.Wait()))
	}
	if err == nil {
		outcome.Files = r.files
	}
	return err
}

func returnError(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("it left no file %q to return", name)
	} else if err != nil {
		return fmt.Errorf("cannot return %q: %w", name, err)
	}
	return nil
}

func (r *returning) walk(ctx context.Context, name string) error {
	return filetree.Walk(r.root, name, func(path string, content *os.File, info fs.FileInfo) (err error) {
		size := info.Size()
		data := messages.Data{Blob: blobName(r.attempt, strconv.Itoa(len(r.files))), BlobSize: uint64(size)}
		switch {
		case size <= r.inlineRoom:
			r.inlineRoom -= size
			data = messages.Data{}
			data.Inline, err = io.ReadAll(io.LimitReader(content, size))
		case r.job.env.isLocal():
			err = r.handOver(ctx, data.Blob, content, info)
		default:
			r.attempt.owner.Sending()
			source := blob.Source{Header: blob.Header{Name: data.Blob, Size: size, Path: path}, Open: func() (*os.File, error) { return r.root.Open(path) }}
			r.receipts = append(r.receipts, returnReceipt{r.sender.Send(source), name})
		}
		r.files = append(r.files, messages.File{Path: path, Mode: uint32(info.Mode().Perm()), Data: data})
		return err
	})
}
