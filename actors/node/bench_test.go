package node

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/rs/zerolog"

	"github.com/muster/muster/messages"
)

func BenchmarkLocalNode(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		Local(zerolog.Nop()).Close()
	}
}

func BenchmarkStartAndClose(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		n, err := StartDriver(Config{Secret: testSecret})
		check(b, err)
		n.Close()
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	p := startPair(b)
	p.exchange(b, 0)
	for b.Loop() {
		p.up(beat(1))
		<-p.atDriver.received
		p.down(beat(1))
		<-p.atExecutor.received
	}
}

// Memory and goroutines are those of both sides, which share the process.
func BenchmarkThousandMembersJoin(b *testing.B) {
	const count = 1000
	for b.Loop() {
		driver := startNode(b, StartDriver, Config{})
		atDriver := spawnInbox(b, driver, DriverName)
		answers := &inbox{received: atDriver.received}
		nodes := []*Node{driver}
		for i := range count {
			executor := startNode(b, StartExecutor, Config{Driver: driver.Address()})
			_, err := executor.Spawn(ExecutorName, answers)
			check(b, err)
			executor.System().Root.Send(executor.Driver(), &messages.Heartbeat{Link: messages.Link{Seq: uint64(i + 1)}, Address: executor.Address()})
			nodes = append(nodes, executor)
		}
		for joined := 0; joined < count; {
			switch message := atDriver.next(b).Message.(type) {
			case *messages.Heartbeat:
				driver.Admit(Member{strconv.FormatUint(message.Link.Seq, 10) + "/0123456789abcdef", message.Address}, atDriver.pid)
			case Admitted:
				i, err := strconv.Atoi(message.ID[:len(message.ID)-17])
				check(b, err)
				driver.System().Root.Send(driver.ExecutorAt(nodes[i].Address()), &messages.HeartbeatAck{})
			case *messages.HeartbeatAck:
				joined++
			}
		}
		b.StopTimer()
		b.ReportMetric(float64(liveHeap()>>20), "heap-MiB")
		b.ReportMetric(float64(runtime.NumGoroutine()), "goroutines")
		for _, n := range nodes {
			n.Close()
		}
		b.StartTimer()
	}
}
