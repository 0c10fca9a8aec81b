package work

import (
	"context"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/messages"
)

// checkDeclaredFiles says which declared file this host cannot read or write, as when a disk is not mounted.
// A command that has run may have removed its own inputs, so those then say nothing against the host.
func (j *Job) checkDeclaredFiles(c *command, values template.Values, input *messages.TaskInput, ran bool) *messages.HostFault {
	// A probe is repeated at each heartbeat, which is too often to fetch a long list of files.
	if !c.declaresFiles(input) || input.Node != nil && input.Node.Declared != nil && input.Node.Declared.Blob != "" {
		return nil
	}
	task, err := j.describeTask(context.Background(), c, values, &messages.TaskInput{Node: input.Node})
	if err != nil {
		return nil // it fails alike on any host
	}
	if !ran {
		err = task.ReachInputs()
	}
	if err == nil {
		err = declaredFiles{task}.checkOutputFolders()
	}
	if err == nil || shortage.Is(err) {
		return nil
	}
	return newFault(messages.ScopeTask, err)
}

// checkOutputFolders says why the command could not write its outputs on this host, or returns nil.
func (d declaredFiles) checkOutputFolders() error {
	if d.task == nil {
		return nil
	}
	for _, path := range d.task.OutputPaths() {
		folder := filepath.Dir(path)
		existing := existingPart(folder)
		free, _ := shortage.Space(existing)
		if free >= nearlyFull && (unix.Access(existing+"/.", unix.W_OK) == nil || unix.Access(path, unix.W_OK) == nil) {
			continue // which spares each failed task a trial write
		}
		if err := checkWritable(existing); err != nil {
			return fmt.Errorf("cannot write in the folder %q: %w", folder, err)
		}
	}
	return nil
}
