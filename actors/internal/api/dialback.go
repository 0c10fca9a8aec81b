package api

import (
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// DialBack settles how the driver reaches an executor. A driver of the first release lacks this call.
const DialBack rpc.Method[messages.DialBackRequest, messages.DialBackReply] = "DialBack"
