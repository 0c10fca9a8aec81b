package node

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/actors/internal/leader"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

func newTestDrivers(t *testing.T, addresses ...string) *Drivers {
	t.Helper()
	drivers, err := NewDrivers(strings.Join(addresses, ","), testSecret)
	check(t, err)
	return drivers
}

func TestTheLeaderIsFoundPastWhateverIsAtTheOtherAddresses(t *testing.T) {
	t.Parallel()
	stranger, driver := startNode(t, StartDriver, Config{Secret: NewSecret()}), startNode(t, StartDriver, Config{})
	drivers := newTestDrivers(t, silentAddress(t), vacated(t), stranger.Address(), driver.Address())
	conn, err := drivers.Dial(t.Context())
	check(t, err)
	defer conn.Close()
	if conn.RemoteAddr().String() != driver.Address() || drivers.Addresses()[0] != driver.Address() {
		t.Errorf("dialled %v, and knows %v", conn.RemoteAddr(), drivers.Addresses())
	}
}

func TestAStrangerIsNoReasonToGiveUpOnceADriverHasAnswered(t *testing.T) {
	drivers := newTestDrivers(t, "a:1", "b:1")
	failures := map[string]error{"a:1": errClosed, "b:1": rpc.ErrWrongSecret}
	if err := drivers.explain(drivers.Addresses(), failures); !errors.Is(err, rpc.ErrWrongSecret) {
		t.Errorf("at first: %v", err)
	}
	drivers.learn(nil)
	if err := drivers.explain(drivers.Addresses(), failures); !errors.Is(err, errClosed) {
		t.Errorf("later: %v", err)
	}
}

func TestTheNewestStandbysAreRememberedBesideWhatWasGiven(t *testing.T) {
	drivers := newTestDrivers(t, "given:1")
	for n := range 100 {
		drivers.learn([]messages.DriverStatus{
			{Role: leader.RoleLeader, Addresses: []string{"leader:1"}},
			{Role: leader.RoleStandby, Addresses: []string{"steady:1"}},
			{Role: leader.RoleStandby, Addresses: []string{fmt.Sprint("passing:", n+1)}},
		})
	}
	if known := drivers.Addresses(); len(known) != 1+maxLearned || !slices.Equal(known[:4], []string{"given:1", "steady:1", "passing:100", "passing:99"}) {
		t.Errorf("got %v", known)
	}
}

func TestAnExecutorLeavesASilentDriverOnlyForAnother(t *testing.T) {
	t.Parallel()
	first, next := startNode(t, StartDriver, Config{}), vacated(t)
	way := startTunnel(t, first.Address())
	p := newPair(t, first, startNode(t, StartExecutor, Config{Driver: way.address + "," + next}))
	p.exchange(t, 1)
	second := startNode(t, StartDriver, Config{Listen: next})
	atSecond := spawnInbox(t, second, DriverName)
	if p.executor.toDriver.replaced() {
		t.Fatal("it would leave a driver that answers")
	}

	// The old connection stays open, and new ones get no answer, as with a driver that is suspended.
	way.mu.Lock()
	way.target = silentAddress(t)
	way.mu.Unlock()
	p.executor.FollowLeader()
	p.up(beat(2))
	expectBeat(t, atSecond, 2)
}
