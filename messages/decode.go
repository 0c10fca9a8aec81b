package messages

import "google.golang.org/protobuf/encoding/protowire"

// Decode fills an empty message. Generated code grows a batch by doubling, which for items this
// large costs more than decoding them, so the busiest batches get their size first.
func Decode(m interface{ Unmarshal([]byte) error }, data []byte) error {
	switch m := m.(type) {
	case *StatusUpdate:
		m.Tasks = roomFor[TaskStatus](data, 2)
	case *LaunchTask:
		m.Tasks = roomFor[TaskLaunch](data, 3)
	case *ResultsReply:
		m.Results = roomFor[TaskResult](data, 1)
	}
	return m.Unmarshal(data)
}

// maxRoom bounds what is allocated on the word of data that may yet prove garbled.
const maxRoom = 1 << 14

// roomFor returns an empty slice that can take each occurrence of a field, or nil if there is none.
func roomFor[T any](data []byte, field protowire.Number) []T {
	count := 0
	for len(data) > 0 && count < maxRoom {
		number, _, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		if data = data[size:]; number == field {
			count++
		}
	}
	if count == 0 {
		return nil
	}
	return make([]T, 0, count)
}
