package store

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"

	"github.com/prometheus/procfs"
)

// owner is the driver that a lease's record names.
type owner struct {
	// boot tells apart machines that have the same host name.
	host, boot string
	pid        int
	// started, in ticks since boot, tells apart processes that had the same id. It is 0 where there is no /proc.
	started uint64
	// epoch is random, so that no two drivers ever give the record the same name.
	epoch, renewals uint64
}

// ownerFormat has the members of an owner in order.
const ownerFormat = "%s %s %d %d %x %d"

func thisDriver() owner {
	host, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // only Linux has it
	self := owner{host: plainWord(host), boot: plainWord(strings.TrimSpace(string(boot))), pid: os.Getpid(), epoch: rand.Uint64()}
	self.started, _ = processStart(self.pid)
	return self
}

// plainWord makes text fit to be one field of a file's name.
func plainWord(text string) string {
	if text == "" {
		return "unknown"
	}
	return strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' || r == '/' || r == ',' {
			return '_'
		}
		return r
	}, text[:min(len(text), 128)])
}

func processStart(pid int) (ticks uint64, running bool) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, false
	}
	stat, err := process.Stat()
	return stat.Starttime, err == nil && stat.State != "Z" && stat.State != "X"
}

func (o owner) record() string {
	return strings.ReplaceAll(fmt.Sprintf(ownerFormat, o.host, o.boot, o.pid, o.started, o.epoch, o.renewals), " ", ",")
}

func parseOwner(record string) (o owner, ok bool) {
	_, err := fmt.Sscanf(strings.ReplaceAll(record, ",", " "), ownerFormat, &o.host, &o.boot, &o.pid, &o.started, &o.epoch, &o.renewals)
	return o, err == nil
}

func (o owner) sameMachine(other owner) bool { return o.host == other.host && o.boot == other.boot }

// knownGone reports whether self, which holds the file locks, can tell that o has ended. It can only on o's own
// machine. There the locks say so already, unless somebody has deleted their files.
func (o owner) knownGone(self owner) bool {
	if !o.sameMachine(self) {
		return false
	}
	started, running := processStart(o.pid)
	return o.pid == self.pid || !running || started != o.started
}

// describeOwner is a clause for a message, or empty if the records name nobody.
func describeOwner(records []string) string {
	for _, record := range records {
		if o, named := parseOwner(record); named {
			return fmt.Sprintf(" (process %d on host %s)", o.pid, plainWord(o.host))
		}
	}
	return ""
}
