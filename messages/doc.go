// Package messages defines what muster's processes say to each other and what a driver stores.
//
// Programs that submit work use package client and need not import this one. Its Go names follow
// the protocol, and may change when ProtocolVersion does; the types that client re-exports do not.
package messages

//go:generate go -C generate run .

// ProtocolVersion must be equal on both ends of a connection.
const ProtocolVersion = 1

const (
	// MaxFrameBytes bounds an encoded actor message.
	MaxFrameBytes = 512 << 10
	// BatchBytes is the size at which a batch is sent; with one more item it still fits a frame.
	BatchBytes = 128 << 10
	// MaxItemBytes bounds one task, template or status within a batch.
	MaxItemBytes = 256 << 10
	// InlineBytes is the most Data that travels inside an actor message; more goes into a blob.
	InlineBytes = 32 << 10
)
