package shell

import "runtime/debug"

// release is set by the linker in a packaged build.
var release string

// Version is the package's version, else the module's, which is (devel) outside version control.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); release == "" && ok {
		return info.Main.Version
	}
	return release
}
