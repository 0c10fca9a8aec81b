//go:build !linux

package guardian

import "os"

func executable() (string, error) { return os.Executable() }
