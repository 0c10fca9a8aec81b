//go:build !linux

package shortage

import "os"

// PunchHole does nothing on this system.
func PunchHole(*os.File, int64, int64) {}
