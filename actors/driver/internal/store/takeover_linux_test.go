package store

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"
)

func TestOnlyTheEndOfTheOwnersOwnLockShortensTheWait(t *testing.T) {
	leader := onHost("login1")
	for name, c := range map[string]struct {
		holder          owner
		deleted, proven bool
	}{
		"the leader held it":      {holder: leader, proven: true},
		"another standby held it": {holder: onHost("login2")},
		"its file was deleted":    {holder: leader, deleted: true},
	} {
		dir := leaveRecords(t, leader.record())
		file, err := os.Create(filepath.Join(dir, sharedLockName))
		if err == nil {
			// This kind of lock belongs to the descriptor, so it can stand in for another process's.
			err = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, c.holder.ownByte())
		}
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		var seen sighting
		if seen.look(dir, thisDriver()); c.deleted {
			_ = os.Remove(file.Name())
		}
		held, err := lockFiles(dir, thisDriver(), zerolog.Nop())
		if err != nil {
			t.Fatal(err)
		}
		times := seen.leaseTimes(dir, held)
		if _ = held.unlockFiles(); times.expiry < defaultLeaseTimes.expiry != c.proven || times.expiry <= times.renew {
			t.Errorf("%s: the standby waits %v", name, times.expiry)
		}
	}
}
