package uptodate

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Any writer may merge the logs into one, which keeps the record small. It needs no lock:
//
//  1. It makes its unfinished log, and removes those of other merges, which then fail at step 4.
//  2. It renames each open log. A writer looks for its log after each write, and if that has gone,
//     writes the entry again to a new one.
//  3. It reads the logs.
//  4. It gives the merged log its name.
//  5. It removes the logs that it has read.
//
// Wherever it is killed, every entry that counts is in some log. That some are in two does no harm.

const (
	// minMergeBytes is the size below which logs are not worth merging.
	minMergeBytes = 256 << 10
	// maxIdleLogs is how many logs may be left from earlier runs.
	maxIdleLogs = 8
	// idleAfter is when a log that has not grown, or a merge that has not ended, is taken for abandoned.
	idleAfter = time.Minute
)

// isGone reports whether an error says that a merge, or the user, has taken a file away.
func isGone(err error) bool { return isMissing(err) || errors.Is(err, syscall.ESTALE) }

// hostTag begins the names of this host's logs.
func hostTag() string {
	host, _ := os.Hostname() // it only steers when logs are merged
	return fmt.Sprintf("%08x-", uint32(digestOf(host)))
}

// wantsMerge is true when the logs have doubled since the last merge, or when a process that is about
// to add its log finds many that look finished. Busy logs of other hosts do not count, or the executors of
// a large cluster would each merge at their start.
func (r *record) wantsMerge() bool {
	if r.bytes > max(2*r.mergedBytes+minMergeBytes, r.mergeAbove) {
		return true
	}
	if r.wrote || len(r.lengths) < maxIdleLogs || r.mergeAbove > 0 {
		return false
	}
	idle, ours := 0, hostTag()
	for name := range r.lengths {
		if strings.HasPrefix(name, ours) || r.isIdle(name) {
			idle++
		}
	}
	return idle >= maxIdleLogs
}

func (r *record) isIdle(name string) bool {
	s, err := stat(filepath.Join(r.folder, name))
	return err != nil || time.Since(time.Unix(0, s.modified)).Abs() > idleAfter
}

// tidy merges the logs and reads them anew. If that fails they stay as they are, which is only slower.
func (r *record) tidy() {
	r.mergeAbove = 0
	if r.merge() != nil {
		r.mergeAbove = 2*r.bytes + 1
	}
	r.readAt = time.Time{}
	_ = r.refresh() // it keeps its error
}

func (r *record) merge() error {
	names, err := listFolder(r.folder)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(names, func(name string) bool { return filepath.Ext(name) == unfinishedLog && !r.isIdle(name) }) && r.readErr == nil {
		return errBusy
	}
	stem := filepath.Join(r.folder, rand.Text())
	file, err := open(stem+unfinishedLog, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	defer os.Remove(stem + unfinishedLog) // it has gone if all went well
	defer file.Close()
	paths, err := r.seal(stem + unfinishedLog)
	if err != nil {
		return err
	}
	kept, damaged, err := r.survivors(paths)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	var frame []byte
	for key, e := range kept {
		frame = appendFrame(frame[:0], key, e)
		_, _ = out.Write(frame) // Flush repeats the error
	}
	if err := errors.Join(out.Flush(), file.Sync()); err != nil {
		return err
	}
	if err := os.Rename(stem+unfinishedLog, stem+mergedLog); err != nil {
		return err
	}
	// Damaged logs go last: while one is there, nobody trusts the others.
	paths = slices.DeleteFunc(paths, func(path string) bool { return slices.Contains(damaged, path) })
	for _, path := range append(paths, damaged...) {
		if err := os.Remove(path); err != nil && !isGone(err) {
			return err
		}
	}
	return nil
}

// seal does steps 1 and 2, and returns the paths of the logs to read.
func (r *record) seal(own string) (paths []string, err error) {
	names, err := listFolder(r.folder)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		path := filepath.Join(r.folder, name)
		switch ending := filepath.Ext(name); {
		case ending == unfinishedLog && path != own:
			err = os.Remove(path)
		case ending == openLog:
			sealed := strings.TrimSuffix(path, openLog) + sealedLog
			err, paths = os.Rename(path, sealed), append(paths, sealed)
		case isLog(name):
			paths = append(paths, path)
		}
		if err != nil {
			return nil, err // also if the file has gone, since then another merge is at work
		}
	}
	return paths, nil
}

// survivors reads the logs, and returns the newest entry of each task that is worth keeping. If a log is
// damaged there is none, since nobody can tell what it erased.
func (r *record) survivors(paths []string) (kept map[string]entry, damaged []string, err error) {
	all := view{entries: make(map[string]entry, len(r.entries))}
	// An entry that replaces another must outlive that one's log, in case this merge is killed at step 5.
	replacing := map[string]bool{}
	for _, path := range paths {
		log, err := readFrom(path, 0)
		if err != nil {
			return nil, nil, err
		}
		_, err = readFrames(log, func(key string, e entry) {
			if all.entries[key] != "" {
				replacing[key] = true
			}
			all.add(key, e)
		})
		if err != nil {
			damaged = append(damaged, path)
		}
	}
	if len(damaged) > 0 {
		return nil, damaged, nil
	}
	for key := range all.entries {
		if !replacing[key] && !r.hasOutput(key) {
			delete(all.entries, key)
		}
	}
	return all.entries, nil, nil
}

// hasOutput is false once the file that names a task has been deleted. Its entry is then of no use.
func (r *record) hasOutput(key string) bool {
	_, err := plainStat(within(r.workFolder, key))
	return !isMissing(err)
}
