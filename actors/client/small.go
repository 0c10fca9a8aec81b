package client

import (
	"context"

	"github.com/muster/muster/messages"
)

// smallJob encodes inputs that can travel with their job in one request, and is nil for any others.
// An input that cannot be encoded is left for the submission to report.
func (f Func[In, Out]) smallJob(inputs []In) *messages.TaskChunk {
	if len(inputs) > chunkTasks || len(f.broadcasts) > 0 || f.prefer != nil {
		return nil
	}
	chunk := new(messages.TaskChunk)
	for i := range inputs {
		argument, err := f.in.encode(&inputs[i])
		if err != nil || len(argument) > messages.InlineBytes || len(chunk.Inputs) > chunkBytes {
			return nil
		}
		chunk.Add(&messages.TaskInput{Data: &messages.Data{Inline: argument}})
	}
	return chunk
}

// runSmall returns a job that has run to its end, with its results. After anything else, be it a job
// that takes longer or any error, it returns nil: a submission with the same spec then takes the
// job up, or meets the error again.
func (c *Client) runSmall(ctx context.Context, spec jobSpec, tasks *messages.TaskChunk) *Job {
	reply, err := c.runs.Call(ctx, &messages.RunRequest{Spec: *spec.JobSpec, Tasks: *tasks})
	if err != nil || reply.End == nil || reply.End.Reason != "" {
		return nil
	}
	return &Job{client: c, ref: messages.JobRef{Key: spec.Key}, whole: reply}
}
