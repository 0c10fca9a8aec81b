package service

import (
	"context"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// valuesPerRead bounds the memory of one call of Values. Tasks in no order cost a pass over the log for each read.
const valuesPerRead = 1 << 16

type valuesStream = rpc.ServerStream[messages.ValuesRequest, messages.Values]

// values sends an executor the results that one of its calls takes.
func (s *Service) values(ctx context.Context, stream valuesStream, request *messages.ValuesRequest, job *store.Job) error {
	ranges, err := s.requestedTasks(ctx, request, job)
	if err != nil {
		return err
	}
	reply, size := new(messages.Values), 0
	take := func(value messages.Data) error {
		reply.Results, size = append(reply.Results, value), size+value.Size()+1
		if size < messages.BatchBytes {
			return nil
		}
		full := reply
		reply, size = new(messages.Values), 0
		return stream.Send(full)
	}
	var indexes []uint64
	for _, r := range ranges {
		for number := r.First; number <= r.Last; number++ {
			if indexes = append(indexes, number-1); len(indexes) < valuesPerRead {
				continue
			}
			if err := job.Values(ctx, indexes, take); err != nil {
				return coded(err)
			}
			indexes = indexes[:0]
		}
	}
	if err := job.Values(ctx, indexes, take); err != nil {
		return coded(err)
	}
	return stream.Send(reply)
}

func (s *Service) requestedTasks(ctx context.Context, request *messages.ValuesRequest, job *store.Job) ([]messages.TaskRange, error) {
	summary := job.Summary()
	if request.ParentsOf == 0 {
		ranges, err := messages.UnpackRanges(nil, request.Tasks, summary.Tasks)
		if err != nil {
			return nil, invalid("job %d does not have the tasks whose results are asked for", job.ID())
		}
		return ranges, nil
	}
	if request.ParentsOf > summary.Tasks || summary.End != nil {
		return nil, invalid("job %d has no unfinished task %d", job.ID(), request.ParentsOf)
	}
	ranges, err := Ask(ctx, s, func(c *control.Control) []messages.TaskRange {
		return c.Parents(idOf(job), task.Number(request.ParentsOf).Index())
	})
	if err == nil && ranges == nil {
		err = rpc.Errorf(rpc.ErrUnavailable, "the driver is still reading job %d", job.ID())
	}
	return ranges, err
}
