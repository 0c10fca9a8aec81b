package storetest

import (
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
)

const sectorSize = 512

// PowerLoss returns a new folder with what a power loss at this moment might leave: all that was
// synced and any part of the rest, in any order. The store on the old folder is not disturbed.
func (d *Disk) PowerLoss(random *rand.Rand) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	image := image{Disk: d, random: random, survival: float64(random.IntN(5)) / 4, written: map[*node]string{}}
	dir := d.t.TempDir()
	image.folder(d.node(d.dir), dir)
	return dir
}

type image struct {
	*Disk
	random *rand.Rand
	// survival is the chance of each unsynced change.
	survival float64
	written  map[*node]string
}

func (m *image) survives() bool { return m.random.Float64() < m.survival }

func (m *image) folder(dir *node, target string) {
	now := m.list(dir)
	names := maps.Clone(now)
	maps.Copy(names, dir.entries)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		n, path := dir.entries[name], filepath.Join(target, name)
		if m.survives() {
			n = now[name]
		}
		switch {
		case n == nil:
		case n.isDir:
			m.check(os.Mkdir(path, 0o700))
			m.folder(n, path)
		case m.written[n] != "":
			m.check(os.Link(m.written[n], path))
		default:
			m.check(os.WriteFile(path, m.content(n), 0o600))
			m.written[n] = path
		}
	}
}

// content leaves each sector old or new. Where the file has grown, old is zeroes or garbage.
func (m *image) content(n *node) []byte {
	old, now := n.content, m.read(n)
	size := len(now)
	if !m.survives() {
		size = min(len(old), len(now)) + m.random.IntN(max(len(old), len(now))-min(len(old), len(now))+1)
	}
	data := make([]byte, size)
	if m.random.IntN(2) == 0 {
		for i := range data {
			data[i] = byte(m.random.Uint32())
		}
	}
	copy(data, old)
	for from, end := 0, min(size, len(now)); from < end; from += sectorSize {
		if m.survives() {
			copy(data[from:min(from+sectorSize, end)], now[from:])
		}
	}
	return data
}
