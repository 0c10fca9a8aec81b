package api

import (
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// The calls for small blobs that travel together. They need no feature: if one fails, as it does with a
// driver of the first release, the blobs go one by one.
const (
	PutBlobs rpc.Method[messages.BlobBatch, messages.MissingBlobs] = "PutBlobs"
	GetBlobs rpc.Method[messages.BlobBatch, messages.BlobBatch]    = "GetBlobs"
)
