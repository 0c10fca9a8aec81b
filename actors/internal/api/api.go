// Package api names the calls that a driver serves beside its actor.
package api

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/muster/muster/actors/internal/retry"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
)

// InputWaits starts the reason that Why gives for a job whose input the driver has no room for.
const InputWaits = "its input waits: "

// The calls. Submit, Results, Live, PutBlob, RelayBlob, GetBlob, Export, Rows, Values and Usage are streams, and Run takes rpc.StreamPool.
const (
	Hello     rpc.Method[messages.HelloRequest, messages.HelloReply]     = "Hello"
	Submit    rpc.Method[messages.SubmitRequest, messages.SubmitReply]   = "Submit"
	Run       rpc.Method[messages.RunRequest, messages.ResultsReply]     = "Run"
	Results   rpc.Method[messages.ResultsRequest, messages.ResultsReply] = "Results"
	Live      rpc.Method[messages.LiveOutput, messages.Empty]            = "Live"
	PutBlob   rpc.Method[messages.BlobChunk, messages.BlobReply]         = "PutBlob"
	RelayBlob rpc.Method[messages.BlobChunk, messages.BlobReply]         = "RelayBlob"
	GetBlob   rpc.Method[messages.BlobChunk, messages.BlobChunk]         = "GetBlob"
	Export    rpc.Method[messages.ExportRequest, messages.BlobChunk]     = "Export"
	Job       rpc.Method[messages.JobRef, messages.JobStatus]            = "Job"
	Wait      rpc.Method[messages.JobRef, messages.JobStatus]            = "Wait"
	Why       rpc.Method[messages.JobRef, messages.WhyReply]             = "Why"
	Jobs      rpc.Method[messages.JobsRequest, messages.JobsReply]       = "Jobs"
	Tasks     rpc.Method[messages.TasksRequest, messages.TasksReply]     = "Tasks"
	Executors rpc.Method[messages.Empty, messages.ExecutorsReply]        = "Executors"
	Pools     rpc.Method[messages.Empty, messages.PoolsReply]            = "Pools"
	Usage     rpc.Method[messages.UsageRequest, messages.UsageReport]    = "Usage"
	Cancel    rpc.Method[messages.ChangeRequest, messages.JobStatus]     = "Cancel"
	Retry     rpc.Method[messages.ChangeRequest, messages.JobStatus]     = "Retry"
	Change    rpc.Method[messages.ChangeRequest, messages.ChangeReply]   = "Change"
	Spec      rpc.Method[messages.JobRef, messages.JobSpec]              = "Spec"
	Followers rpc.Method[messages.JobRef, messages.FollowersReply]       = "Followers"
	Values    rpc.Method[messages.ValuesRequest, messages.Values]        = "Values"
	Free      rpc.Method[messages.FreeRequest, messages.Empty]           = "Free"
	Cancelled rpc.Method[messages.JobRef, messages.CancelledReply]       = "Cancelled"
	Remove    rpc.Method[messages.ChangeRequest, messages.Empty]         = "Remove"
	Drain     rpc.Method[messages.DrainRequest, messages.ExecutorsReply] = "Drain"
	Inspect   rpc.Method[messages.InspectRequest, messages.InspectReply] = "Inspect"
	Table     rpc.Method[messages.JobRef, messages.TableReply]           = "Table"
	Rows      rpc.Method[messages.RowsRequest, messages.RowsReply]       = "Rows"
)

// Dial returns the way to the driver at address. It connects on first use.
func Dial(address string, secret node.Secret) (rpc.Conn, error) {
	transport, err := node.Dial(address, secret)
	if err != nil {
		return nil, err
	}
	return rpc.Remote(transport, address), nil
}

// Local is the way to a driver in this process.
type Local struct {
	Conn rpc.Conn
	// Adopt makes a spool file a blob of a job, which saves copying it.
	Adopt func(job uint64, name string, spool *os.File) error
	// Reader is nil on a cluster.
	Reader *LocalReader
}

var driverPauses = retry.Pauses{First: 20 * time.Millisecond, Longest: 200 * time.Millisecond}

// Persist repeats a call for as long as the driver is out of reach or cannot serve it yet.
func Persist(ctx context.Context, call func() error) error {
	return driverPauses.While(ctx, func(err error) bool {
		return errors.Is(err, rpc.ErrUnreachable) || errors.Is(err, rpc.ErrUnavailable)
	}, call)
}
