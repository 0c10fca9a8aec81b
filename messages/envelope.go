package messages

import (
	"fmt"

	"github.com/asynkron/protoactor-go/remote"
)

// A kind's number is part of the protocol: add to the end only.
const (
	kindRegisterExecutor uint32 = iota + 1
	kindRegisteredExecutor
	kindRegisterExecutorFailed
	kindSessionClosed
	kindHeartbeat
	kindHeartbeatAck
	kindLaunchTask
	kindKillTask
	kindCommitTask
	kindUpdateJob
	kindDrainExecutor
	kindStatusUpdate
)

// Message is what one actor sends to another across the network. It is encoded later, on another
// goroutine, so neither it nor its slices may be changed once sent.
type Message interface {
	remote.RootSerializable
	Size() int
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// Undecodable stands for a frame of an unknown kind or with a garbled body.
type Undecodable struct {
	Kind uint32
}

// Serialize refuses: there is nothing to send on.
func (m *Undecodable) Serialize() (remote.RootSerialized, error) {
	return nil, fmt.Errorf("an undecodable frame of kind %d cannot be sent", m.Kind)
}

// Deserialize never fails, since an error would end the connection and lose the frames behind this one.
func (f *Frame) Deserialize() (remote.RootSerializable, error) {
	if m := newMessage(f.GetKind()); m != nil && Decode(m, f.GetBody()) == nil {
		return m, nil
	}
	return &Undecodable{Kind: f.GetKind()}, nil
}

func frame(kind uint32, m Message) (remote.RootSerialized, error) {
	body, err := m.Marshal()
	return &Frame{Kind: kind, Body: body}, err
}

func newMessage(kind uint32) Message {
	switch kind {
	case kindRegisterExecutor:
		return new(RegisterExecutor)
	case kindRegisteredExecutor:
		return new(RegisteredExecutor)
	case kindRegisterExecutorFailed:
		return new(RegisterExecutorFailed)
	case kindSessionClosed:
		return new(SessionClosed)
	case kindHeartbeat:
		return new(Heartbeat)
	case kindHeartbeatAck:
		return new(HeartbeatAck)
	case kindLaunchTask:
		return new(LaunchTask)
	case kindKillTask:
		return new(KillTask)
	case kindCommitTask:
		return new(CommitTask)
	case kindUpdateJob:
		return new(UpdateJob)
	case kindDrainExecutor:
		return new(DrainExecutor)
	case kindStatusUpdate:
		return new(StatusUpdate)
	}
	return nil
}

// Serialize wraps the message in a Frame.
func (m *RegisterExecutor) Serialize() (remote.RootSerialized, error) {
	return frame(kindRegisterExecutor, m)
}

// Serialize wraps the message in a Frame.
func (m *RegisteredExecutor) Serialize() (remote.RootSerialized, error) {
	return frame(kindRegisteredExecutor, m)
}

// Serialize wraps the message in a Frame.
func (m *RegisterExecutorFailed) Serialize() (remote.RootSerialized, error) {
	return frame(kindRegisterExecutorFailed, m)
}

// Serialize wraps the message in a Frame.
func (m *SessionClosed) Serialize() (remote.RootSerialized, error) {
	return frame(kindSessionClosed, m)
}

// Serialize wraps the message in a Frame.
func (m *Heartbeat) Serialize() (remote.RootSerialized, error) {
	return frame(kindHeartbeat, m)
}

// Serialize wraps the message in a Frame.
func (m *HeartbeatAck) Serialize() (remote.RootSerialized, error) {
	return frame(kindHeartbeatAck, m)
}

// Serialize wraps the message in a Frame.
func (m *LaunchTask) Serialize() (remote.RootSerialized, error) {
	return frame(kindLaunchTask, m)
}

// Serialize wraps the message in a Frame.
func (m *KillTask) Serialize() (remote.RootSerialized, error) {
	return frame(kindKillTask, m)
}

// Serialize wraps the message in a Frame.
func (m *CommitTask) Serialize() (remote.RootSerialized, error) {
	return frame(kindCommitTask, m)
}

// Serialize wraps the message in a Frame.
func (m *UpdateJob) Serialize() (remote.RootSerialized, error) {
	return frame(kindUpdateJob, m)
}

// Serialize wraps the message in a Frame.
func (m *DrainExecutor) Serialize() (remote.RootSerialized, error) {
	return frame(kindDrainExecutor, m)
}

// Serialize wraps the message in a Frame.
func (m *StatusUpdate) Serialize() (remote.RootSerialized, error) {
	return frame(kindStatusUpdate, m)
}
