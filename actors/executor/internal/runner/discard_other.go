//go:build !linux

package runner

import "os"

func punchHole(*os.File, int64, int64) {}
