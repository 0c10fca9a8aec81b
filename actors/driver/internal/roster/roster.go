// Package roster keeps the list of a driver's executors in its state folder.
package roster

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"github.com/rs/zerolog"
)

// rosterFile lists the executors of the cluster, an address and an id on each line, so that the
// next driver knows whom to wait for.
const rosterFile = "executors"

// savePause is the time between tries of a write that failed.
const savePause = 100 * time.Millisecond

// Roster keeps that file. Changes that come together share one write.
type Roster struct {
	path       string
	log        zerolog.Logger
	awaitLease func()

	mu        sync.Mutex
	addresses map[string]string // by id
	waiting   []func()
	changed   bool
	saving    bool
	saver     sync.WaitGroup
	closed    bool

	// These belong to saveLoop.
	failing bool
	retry   *time.Timer
}

// Open reads the roster of a state folder, and returns the executors' addresses by id. It calls
// awaitLease before each write.
func Open(dir string, awaitLease func(), log zerolog.Logger) (*Roster, map[string]string, error) {
	r := &Roster{path: filepath.Join(dir, rosterFile), log: log, awaitLease: awaitLease, addresses: map[string]string{}}
	r.retry = time.AfterFunc(time.Hour, r.saveAgain)
	r.retry.Stop()
	text, err := os.ReadFile(r.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	for line := range strings.Lines(string(text)) {
		address, id, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		r.addresses[id] = address
	}
	return r, maps.Clone(r.addresses), nil
}

// Add lists an executor, and calls saved once the file does. Calls are answered in order.
func (r *Roster) Add(id, address string, saved func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.changed = r.changed || r.addresses[id] != address
	r.addresses[id] = address
	r.then(saved)
}

// Remove strikes an executor off, and calls saved once the file has changed.
func (r *Roster) Remove(id string, saved func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, listed := r.addresses[id]
	r.changed = r.changed || listed
	delete(r.addresses, id)
	r.then(saved)
}

func (r *Roster) saveAgain() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.changed = true
	r.then(func() {})
}

func (r *Roster) then(saved func()) {
	r.waiting = append(r.waiting, saved)
	if !r.saving && !r.closed {
		r.saving = true
		r.saver.Go(r.saveLoop)
	}
}

func (r *Roster) saveLoop() {
	for {
		r.mu.Lock()
		waiting, changed := r.waiting, r.changed
		var text strings.Builder
		for id, address := range r.addresses {
			text.WriteString(address + " " + id + "\n")
		}
		r.waiting, r.changed, r.saving = nil, false, len(waiting) > 0
		r.mu.Unlock()
		if len(waiting) == 0 {
			return
		}
		if changed {
			r.awaitLease()
			// Without the file a restart may run tasks twice, which beats a cluster that nobody can join.
			err := ReplaceFile(r.path, text.String())
			if err != nil && !r.failing {
				r.log.Warn().Err(err).Msg("cannot save the list of executors; trying again until that works")
			}
			if r.failing = err != nil; r.failing {
				r.retry.Reset(savePause)
			}
		}
		for _, saved := range waiting {
			saved()
		}
	}
}

// Close waits for the write under way.
func (r *Roster) Close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.saver.Wait()
}

// ReplaceFile gives a file new content, durably and all at once.
func ReplaceFile(path, content string) error {
	if err := renameio.WriteFile(path, []byte(content), 0o600, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return err
	}
	// The library syncs the content, but not the new name.
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
