package store

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
)

// patientLease never expires within a test, so whoever gets it has not waited for that.
var patientLease = leaseTimes{renew: 10 * time.Millisecond, trust: time.Hour, expiry: 2 * time.Hour}

func onHost(host string) owner {
	o := thisDriver()
	o.host = host
	return o
}

func mustLease(t *testing.T, dir string, self owner, times leaseTimes) *lease {
	t.Helper()
	l, err := acquireLease(dir, self, times, zerolog.Nop())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.release)
	return l
}

func leaveRecords(t *testing.T, names ...string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for _, name := range names {
		path := filepath.Join(dir, ownerName, name)
		_ = os.Mkdir(filepath.Dir(path), folderMode)
		if err := os.WriteFile(path, nil, fileMode); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestOneOfManyHostsGetsTheLease(t *testing.T) {
	crashed := onHost("crashed").record()
	for _, records := range [][]string{nil, {noOwner}, {crashed}, {crashed, noOwner, ".DS_Store"}} {
		dir := leaveRecords(t, records...)
		var winners atomic.Int32
		var drivers sync.WaitGroup
		for n := range 8 {
			drivers.Go(func() {
				times := leaseTimes{renew: 10 * time.Millisecond, trust: 100 * time.Millisecond, expiry: 500 * time.Millisecond}
				if l, err := acquireLease(dir, onHost(fmt.Sprint("login", n)), times, zerolog.Nop()); err == nil {
					winners.Add(1)
					t.Cleanup(l.release)
				} else if !strings.Contains(err.Error(), "another driver is using") {
					t.Error(err)
				}
			})
		}
		if drivers.Wait(); winners.Load() != 1 {
			t.Errorf("after %q, %d drivers have the lease", records, winners.Load())
		}
	}
}

func TestALeaseIsRefusedByHostUntilItIsReleased(t *testing.T) {
	dir := t.TempDir()
	first := mustLease(t, dir, onHost("login1"), patientLease)
	if _, err := acquireLease(dir, onHost("login2"), patientLease, zerolog.Nop()); err == nil || !strings.Contains(err.Error(), "on host login1") {
		t.Fatalf("the second driver got %v", err)
	}
	first.release()
	mustLease(t, dir, onHost("login2"), patientLease)
}

func TestADeadDriverOfThisHostIsNotWaitedFor(t *testing.T) {
	dead := thisDriver()
	dead.pid, dead.started = os.Getppid(), dead.started+1e9 // its id has gone to another process
	mustLease(t, leaveRecords(t, dead.record()), thisDriver(), patientLease)
}

func TestADriverThatWasReplacedWritesNothing(t *testing.T) {
	dir := t.TempDir()
	// The first renews only when it is about to write, as if it had been stopped meanwhile.
	first := mustLease(t, dir, onHost("login1"), leaseTimes{renew: time.Hour})
	first.hold()
	mustLease(t, dir, onHost("login2"), leaseTimes{renew: time.Hour, trust: time.Hour})
	held := make(chan struct{})
	go func() {
		first.hold()
		close(held)
	}()
	select {
	case <-held:
		t.Fatal("it may still write")
	case <-first.ended:
	}
	if first.release(); first.confirm() || !strings.Contains(first.lost.Error(), "on host login2") || !strings.Contains(inUse(dir).Error(), "login2") {
		t.Errorf("it ended with %v, and left %v", first.lost, inUse(dir))
	}
}

func FuzzOwner(f *testing.F) {
	f.Add("login1", thisDriver().record())
	f.Add("a, b/\xff", "none")
	f.Fuzz(func(t *testing.T, host, record string) {
		o := onHost(plainWord(host))
		if back, ok := parseOwner(o.record()); !ok || back != o || strings.Contains(o.record(), "/") {
			t.Errorf("%q came back as %+v", o.record(), back)
		}
		if said := describeOwner([]string{record}); strings.ContainsAny(said, "\n\x1b") {
			t.Errorf("%q is not fit for a terminal", said)
		}
	})
}
