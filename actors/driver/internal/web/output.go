package web

import (
	"bytes"
	"io"
	"net/http"
	"time"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/web/exact"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// tailBytes is how much of the end of each stream comes with an attempt.
const tailBytes = 32 << 10

// tail is the end of a stream. Its text is empty for a function's result, and once a local run has let go of it.
type tail struct {
	Bytes uint64 `json:"bytes"`
	Text  string `json:"text"`
	Cut   bool   `json:"cut"`
	// Gone says that the stream as a whole can no longer be read.
	Gone bool `json:"gone,omitempty"`
}

// tailOf takes the length that the stream had, if only its end was kept, and otherwise 0.
func tailOf(job *store.Job, data *messages.Data, whole uint64) *tail {
	if max(data.Len(), whole) == 0 {
		return nil
	}
	t := &tail{Bytes: max(data.Len(), whole), Cut: max(data.Len(), whole) > min(data.Len(), tailBytes)}
	err := readData(job, data, func(content *io.SectionReader) {
		end := make([]byte, min(content.Size(), tailBytes))
		n, _ := content.ReadAt(end, content.Size()-int64(len(end)))
		t.Text = string(end[:n])
	})
	if t.Gone = err != nil; t.Cut {
		t.Text = exact.FromCharacter(t.Text)
	}
	t.Text = exact.Text(t.Text)
	return t
}

// stderrOf falls back on the end that an outcome carries, since a local run deletes long output once it is printed.
func stderrOf(job *store.Job, o *messages.Outcome) *tail {
	t := tailOf(job, o.Stderr, o.StderrBytes)
	if t != nil && t.Gone {
		t.Text, t.Cut = exact.Text(exact.FromCharacter(string(o.StderrEnd))), true
	}
	return t
}

func readData(job *store.Job, data *messages.Data, read func(*io.SectionReader)) error {
	if data == nil {
		data = new(messages.Data)
	}
	if data.Blob == "" {
		read(io.NewSectionReader(bytes.NewReader(data.Inline), 0, int64(len(data.Inline))))
		return nil
	}
	blob, err := job.OpenBlob(data.Blob)
	if err != nil {
		return err
	}
	read(io.NewSectionReader(blob, 0, blob.Size()))
	return blob.Close()
}

// output sends a whole stream of a task's result.
func (s *Server) output(w http.ResponseWriter, r *http.Request) {
	job, data, err := s.findOutput(r)
	if err == nil {
		err = readData(job, data, func(content *io.SectionReader) {
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			http.ServeContent(w, r, "", time.Time{}, content)
		})
	}
	if err != nil {
		fail(w, r, err)
	}
}

func (s *Server) findOutput(r *http.Request) (*store.Job, *messages.Data, error) {
	job, err := s.Service.Find(jobOf(r))
	if err != nil {
		return nil, nil, err
	}
	stored, err := s.findTask(job, r)
	switch stream := r.PathValue("stream"); {
	case err != nil:
		return nil, nil, err
	case stored.Result == nil:
		return nil, nil, rpc.Errorf(rpc.ErrNotFound, "task %d has no result yet", stored.Index.Number())
	case stream == "stdout":
		return job, stored.Result.Outcome.Stdout, nil
	case stream == "stderr":
		return job, stored.Result.Outcome.Stderr, nil
	default:
		return nil, nil, rpc.Errorf(rpc.ErrNotFound, "there is no stream %q; use stdout or stderr", stream)
	}
}
