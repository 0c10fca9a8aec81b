package node

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/rs/zerolog"
)

func onBothKinds(t *testing.T, test func(t *testing.T, n *Node, box *inbox)) {
	t.Run("local", func(t *testing.T) {
		n := Local(zerolog.Nop())
		t.Cleanup(n.Close)
		test(t, n, spawnInbox(t, n, DriverName))
	})
	t.Run("cluster", func(t *testing.T) {
		n := startNode(t, StartDriver, Config{})
		test(t, n, spawnInbox(t, n, DriverName))
	})
}

// listed makes a member that is never sent anything, so its address is never dialled.
func listed(id string, port int) Member { return Member{id, "127.0.0.1:" + strconv.Itoa(port)} }

func TestMembersJoinReplaceAndLeave(t *testing.T) {
	onBothKinds(t, func(t *testing.T, n *Node, box *inbox) {
		want := func(notices ...any) {
			t.Helper()
			for _, notice := range notices {
				if got := box.next(t).Message; fmt.Sprintf("%T%v", got, got) != fmt.Sprintf("%T%v", notice, notice) {
					t.Fatalf("got %#v, want %#v", got, notice)
				}
			}
		}
		a, b := []string{"a"}, []string{"b"}
		n.Admit(listed("a", 1), box.pid)
		want(TopologyChanged{Joined: a}, Admitted{"a"})
		n.Admit(listed("a", 1), box.pid)
		want(Admitted{"a"})
		n.Admit(listed("b", 1), box.pid)
		want(TopologyChanged{Joined: b, Left: a}, Admitted{"b"})
		n.Admit(listed("b", 2), box.pid)
		want(TopologyChanged{Left: b}, TopologyChanged{Joined: b}, Admitted{"b"})
		n.Evict("stranger")
		n.Evict("b")
		want(TopologyChanged{Left: b})
		n.Admit(listed("a", 1), box.pid)
		want(TopologyChanged{Joined: a}, Admitted{"a"})
	})
}

func TestCoalescedChangesAnswerEveryAdmissionWhileItHolds(t *testing.T) {
	onBothKinds(t, func(t *testing.T, n *Node, box *inbox) {
		random := rand.New(rand.NewPCG(1, 2))
		portOf := map[string]int{}
		var admitted []string
		for range 1000 {
			id, port := fmt.Sprintf("m%02d", random.IntN(40)), 1+random.IntN(30)
			if random.IntN(3) == 0 {
				n.Evict(id)
				delete(portOf, id)
				continue
			}
			n.Admit(listed(id, port), box.pid)
			maps.DeleteFunc(portOf, func(_ string, held int) bool { return held == port })
			portOf[id] = port
			admitted = append(admitted, id)
		}
		n.Admit(listed("last", 99), box.pid)
		portOf["last"], admitted = 99, append(admitted, "last")

		members := map[string]bool{}
		for len(admitted) > 0 {
			switch notice := box.next(t).Message.(type) {
			case TopologyChanged:
				for _, id := range notice.Left {
					delete(members, id)
				}
				for _, id := range notice.Joined {
					members[id] = true
				}
			case Admitted:
				if notice.ID != admitted[0] || !members[notice.ID] {
					t.Fatalf("got %v while the members are %v, want %s", notice, members, admitted[0])
				}
				admitted = admitted[1:]
			}
		}
		if got, want := slices.Sorted(maps.Keys(members)), slices.Sorted(maps.Keys(portOf)); !reflect.DeepEqual(got, want) {
			t.Errorf("the members are %v, want %v", got, want)
		}
	})
}

func TestTenThousandJoinsAndLeavesLeaveNothingBehind(t *testing.T) {
	p := startPair(t)
	churn := func(from, to int) {
		for i := from; i < to; i++ {
			member := listed("executor/"+strconv.Itoa(i), 1+i)
			connects := i%100 == 0
			if connects {
				member.Address = p.executor.Address()
			}
			p.driver.Admit(member, p.atDriver.pid)
			await[Admitted](t, p.atDriver)
			if connects {
				p.down(beat(uint64(i)))
				expectBeat(t, p.atExecutor, uint64(i))
			}
			p.driver.Evict(member.ID)
			expect[TopologyChanged](t, p.atDriver)
		}
	}
	goroutines := runtime.NumGoroutine()
	settle := func() {
		eventually(t, "the goroutines end", func() bool { return runtime.NumGoroutine() <= goroutines })
	}
	churn(0, 500)
	settle()
	before := liveHeap()
	churn(500, 10_500)
	settle()
	grown := liveHeap() - before
	t.Logf("the heap grew by %d bytes", grown)
	if grown > 200<<10 {
		t.Errorf("the heap grew by %d KiB", grown>>10)
	}
}
