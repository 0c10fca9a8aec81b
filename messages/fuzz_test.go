package messages

import (
	"bytes"
	"reflect"
	"testing"

	"google.golang.org/protobuf/proto"
)

// sampleMessages has one message of each kind, with its nested members set.
func sampleMessages() []Message {
	link, id := Link{Session: 1 << 40, Seq: 7}, AttemptID{Epoch: 3, Serial: 9}
	ref := AttemptRef{ID: id, Run: 5, Index: 2, Attempt: 1}
	file := File{Path: "out/a", Mode: 0o644, Data: Data{Blob: "b", BlobSize: 70000}}
	return []Message{
		&RegisterExecutor{Protocol: ProtocolVersion, Request: 1, Cached: []string{"b"}, Executor: ExecutorSpec{
			ID: "e", Host: "h", CPUs: 2, GPUs: []string{"0"}, Resources: []Resource{{Name: "r", Amount: 1}}, Functions: []Function{{Name: "f"}},
		}},
		&RegisteredExecutor{Request: 1, Session: link.Session, HeartbeatInterval: 1e9},
		&RegisterExecutorFailed{Request: 1, Reason: "no"},
		&SessionClosed{Session: link.Session},
		&Heartbeat{Link: link, Address: "h:1"},
		&HeartbeatAck{Link: link, Synced: 6},
		&LaunchTask{
			Link:  link,
			Jobs:  []JobTemplate{{Run: 5, Job: 1, Work: Work{Command: &Command{Words: []string{"echo", "\xff"}, OkExits: []int32{0, -1}, BaseFiles: []File{file}}}}},
			Tasks: []TaskLaunch{{Ref: ref, Input: []byte("\n\x01a"), Placement: &Placement{Peers: []string{"h"}}}},
		},
		&KillTask{Link: link, Attempts: []AttemptID{id}, Force: true},
		&CommitTask{Link: link, Attempt: id},
		&UpdateJob{Link: link, Run: 5, Ended: true},
		&DrainExecutor{Link: link},
		&StatusUpdate{Link: link, Reconciled: true, Tasks: []TaskStatus{
			{Ref: ref, Outcome: Outcome{Cause: Exited, ExitCode: 1, Stdout: &Data{Inline: []byte("x")}, Files: []File{file}}},
		}},
	}
}

func encode(t testing.TB, m Message) []byte {
	t.Helper()
	framed, err := m.Serialize()
	if err != nil {
		t.Fatal(err)
	}
	wire, err := proto.Marshal(framed.(*Frame))
	if err != nil {
		t.Fatal(err)
	}
	return wire
}

// decode returns nil for bytes that are no frame, or a frame that is undecodable.
func decode(t testing.TB, wire []byte) Message {
	t.Helper()
	var f Frame
	if proto.Unmarshal(wire, &f) != nil {
		return nil
	}
	decoded, err := f.Deserialize()
	if err != nil {
		t.Fatalf("an error would end the connection: %v", err)
	}
	if _, garbled := decoded.(*Undecodable); garbled {
		return nil
	}
	return decoded.(Message)
}

func TestEveryKindOfFrameIsReadAsItWasSent(t *testing.T) {
	samples := sampleMessages()
	if newMessage(uint32(len(samples))+1) != nil {
		t.Error("a kind of message has no sample")
	}
	for _, sent := range samples {
		if received := decode(t, encode(t, sent)); !reflect.DeepEqual(received, sent) {
			t.Errorf("sent %v, received %v", sent, received)
		}
	}
}

// FuzzFrames checks that any bytes are either refused or a message that can be passed on unchanged.
func FuzzFrames(f *testing.F) {
	for _, m := range sampleMessages() {
		f.Add(encode(f, m))
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		m := decode(t, wire)
		if m == nil {
			return
		}
		canonical := encode(t, m)
		if again := decode(t, canonical); again == nil || !bytes.Equal(encode(t, again), canonical) {
			t.Fatalf("%v was passed on as %v", m, again)
		}
	})
}

// FuzzSubmissions checks that a chunk which passes Validate can be taken apart at any task.
func FuzzSubmissions(f *testing.F) {
	chunk := &TaskChunk{First: 4}
	chunk.Add(&TaskInput{Args: []string{"a", "b"}})
	chunk.Add(&TaskInput{Prefer: []string{"h"}, Data: &Data{Inline: []byte("x")}})
	seed, _ := (&SubmitRequest{Tasks: chunk, Seal: true}).Marshal()
	f.Add(seed)
	f.Fuzz(func(t *testing.T, wire []byte) {
		var request SubmitRequest
		if request.Unmarshal(wire) != nil || request.Tasks == nil || request.Tasks.Validate() != nil {
			return
		}
		whole := request.Tasks
		for i := range whole.Len() {
			rest := whole.From(whole.First + uint64(i))
			if rest.Validate() != nil || rest.Next() != whole.Next() || !bytes.Equal(rest.Input(0), whole.Input(i)) {
				t.Fatalf("from its task %d, %v is %v", i, whole, rest)
			}
			_ = new(TaskInput).Unmarshal(whole.Input(i)) // a garbled input may fail, but not panic
		}
	})
}
