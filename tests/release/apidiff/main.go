// Command apidiff compares two source trees of a module, and prints each change that could stop
// an importing program from compiling. It exits with 1 if there is one, and with 2 for an error.
//
// It is a module of its own so that its dependencies stay out of muster's go.mod.
package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

func main() {
	if len(os.Args) != 3 {
		fail("usage: apidiff OLD_FOLDER NEW_FOLDER")
	}
	exit := 0
	for _, change := range apidiff.ModuleChanges(load(os.Args[1]), load(os.Args[2])).Changes {
		if !change.Compatible {
			fmt.Println(change.Message)
			exit = 1
		}
	}
	os.Exit(exit)
}

// load reads the public packages of the module in a folder.
func load(dir string) *apidiff.Module {
	config := &packages.Config{Dir: dir, Mode: packages.NeedName | packages.NeedTypes | packages.NeedModule, BuildFlags: []string{"-buildvcs=false"}}
	loaded, err := packages.Load(config, "./...")
	if err != nil {
		fail("%s: %v", dir, err)
	}
	if packages.PrintErrors(loaded) > 0 {
		fail("%s does not compile", dir)
	}
	module := new(apidiff.Module)
	for _, p := range loaded {
		if isPublic(p) {
			module.Path, module.Packages = p.Module.Path, append(module.Packages, p.Types)
		}
	}
	if len(module.Packages) == 0 {
		fail("%s has no public package", dir)
	}
	return module
}

// isPublic leaves out what Go lets no other module import, and also the folder tests. Its packages
// export names only so that muster's own tests can share them.
func isPublic(p *packages.Package) bool {
	folders := strings.Split(strings.TrimPrefix(p.PkgPath, p.Module.Path+"/"), "/")
	return p.Name != "main" && folders[0] != "tests" && !slices.Contains(folders, "internal")
}

func fail(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	os.Exit(2)
}
