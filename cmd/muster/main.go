// Command muster runs commands in parallel, on one machine or on a cluster.
package main

import (
	"os"

	"github.com/muster/muster/cmd/muster/internal/cli"
)

func main() { os.Exit(cli.Main()) }
