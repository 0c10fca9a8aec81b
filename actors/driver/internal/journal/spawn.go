package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

// maxSpawnBytes bounds the tasks that one function adds, without their large arguments.
const maxSpawnBytes = 8 << 20

// spawn adds the tasks that a function has asked for. If they are no good, it adds one that fails
// and says so, since the function's task waits for a result either way.
func spawn(job *store.Job, s *control.Spawn) error {
	asked, err := readSpawn(job, &s.Tasks)
	if store.Passing(err) {
		return err
	}
	var added *messages.TaskChunk
	if err == nil {
		added, err = markSpawned(asked, s)
	}
	if err != nil {
		asked = new(messages.TaskChunk)
		asked.Add(&messages.TaskInput{Failure: fmt.Sprintf("the tasks that the function added cannot be used: %v", err)})
		added, _ = markSpawned(asked, s) // it has just been encoded
	}
	if err := job.Spawn(added); err != nil {
		return err
	}
	if s.Tasks.Blob != "" {
		job.DropBlobs([]string{s.Tasks.Blob})
	}
	return nil
}

func readSpawn(job *store.Job, data *messages.Data) (*messages.TaskChunk, error) {
	encoded, chunk := data.Inline, new(messages.TaskChunk)
	if data.Len() > maxSpawnBytes {
		return nil, fmt.Errorf("they take %d bytes, over the limit of %d; add them in steps", data.Len(), maxSpawnBytes)
	}
	if data.Blob != "" {
		blob, err := job.OpenBlob(data.Blob)
		if err != nil {
			return nil, err
		}
		defer blob.Close()
		if encoded, err = io.ReadAll(io.NewSectionReader(blob, 0, int64(data.BlobSize))); err != nil {
			return nil, err
		}
	}
	if err := chunk.Unmarshal(encoded); err != nil {
		return nil, err
	}
	if chunk.Len() == 0 {
		return nil, errors.New("there are none")
	}
	return chunk, chunk.Validate()
}

func markSpawned(asked *messages.TaskChunk, s *control.Spawn) (*messages.TaskChunk, error) {
	marked := new(messages.TaskChunk)
	for i := range asked.Len() {
		var input messages.TaskInput
		if err := input.Unmarshal(asked.Input(i)); err != nil {
			return nil, err
		}
		input.Number, input.Node = 0, cmp.Or(input.Node, new(messages.Node))
		input.Node.Place, input.Node.AddedBy, input.Node.GivesResult = uint64(i)+1, uint64(s.By.Number()), i == asked.Len()-1
		marked.Add(&input)
	}
	return marked, nil
}
