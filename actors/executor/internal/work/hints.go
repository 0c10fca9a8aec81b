package work

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/muster/muster/messages"
)

// notFound is the status with which a shell exits when it cannot find a command.
const notFound = 127

// hints is advice for a job whose tasks may not find the programs that its submitter would. It is worked
// out once for the job. It names no host, so that failures on many hosts are still grouped as one.
// The zero value gives none.
type hints struct {
	// onSuccess is for the first task that succeeds, onFailure for each that fails, and onNotFound for those with 127.
	onSuccess, onFailure, onNotFound string
	given                            atomic.Bool
}

func (h *hints) prepare(c *command) {
	var missing string
	for _, theirs := range c.Programs {
		name := filepath.Base(theirs)
		ours, known := c.program.Find(name)
		if !known || ours != "" && sameFolder(ours, theirs) {
			continue
		}
		found := fmt.Sprintf("the executor's PATH finds %s, but the submitter's finds %s", cmp.Or(ours, "no "+name), theirs)
		hint := "try --env PATH: " + found
		if _, err := os.Stat(theirs); err != nil {
			hint = "--env PATH cannot help: " + found + ", which the executor's host lacks"
		} else if ours != "" {
			h.onSuccess = cmp.Or(h.onSuccess, hint)
		}
		if h.onFailure = cmp.Or(h.onFailure, hint); ours == "" {
			missing = cmp.Or(missing, hint)
		}
	}
	general := "try --env PATH: tasks have the executor's variables and functions, not the submitter's"
	if slices.ContainsFunc(c.Env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") }) {
		general = "the PATH that --env sent may name folders that the executor's host lacks"
	}
	h.onNotFound = cmp.Or(missing, h.onSuccess, general)
}

// sameFolder sees through /bin being a link to /usr/bin. It does not compare the programs' files, because
// the python of a virtual environment is a link to the system's and yet behaves differently.
func sameFolder(a, b string) bool {
	x, errX := os.Stat(filepath.Dir(a))
	y, errY := os.Stat(filepath.Dir(b))
	return errX == nil && errY == nil && os.SameFile(x, y)
}

// addTo puts a failure's hint into its error too, which is what summaries and older peers show.
func (h *hints) addTo(o *messages.Outcome) {
	switch {
	case o.Cause == messages.Succeeded && h.onSuccess != "" && o.Hint == "" && !h.given.Swap(true):
		o.Hint = clip(h.onSuccess)
	case o.Cause == messages.Exited:
		hint := h.onFailure
		if o.ExitCode == notFound {
			hint = h.onNotFound
		}
		if hint != "" {
			o.Hint, o.Error = clip(hint), clip(o.Describe()+" ("+hint+")")
		}
	}
}
