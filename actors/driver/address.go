package driver

import (
	"os"
	"path/filepath"

	"github.com/muster/muster/actors/driver/internal/roster"
	"github.com/muster/muster/actors/internal/locate"
)

// recordAddress tells commands that share the state folder, on this host or another, where to find the driver.
func (d *Driver) recordAddress() {
	for name, content := range locate.AddressFiles(d.Address()) {
		path := filepath.Join(d.config.StateDir, name)
		if old, _ := os.ReadFile(path); string(old) == content {
			continue
		}
		if err := roster.ReplaceFile(path, content); err != nil {
			d.config.Log.Warn().Err(err).Msg("cannot record the driver's address; name it with --driver")
			return
		}
	}
}
