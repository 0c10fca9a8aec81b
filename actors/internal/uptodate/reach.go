package uptodate

// ReachInputs returns a *FileError for the first input that this host cannot see. Unlike Check, it does
// not walk through folders.
func (t *Task) ReachInputs() error {
	for _, f := range t.inputs {
		if _, err := plainStat(within(t.dir, f.name)); err == nil {
			continue
		}
		if f.lookAgain(t.dir, nil); f.err != nil {
			return &FileError{Name: f.name, err: f.err}
		}
	}
	return nil
}

// OutputPaths lists the outputs that the command itself writes.
func (t *Task) OutputPaths() (paths []string) {
	for i := range t.outputs {
		if name := t.outputs[i].name; name != t.stdout {
			paths = append(paths, within(t.dir, name))
		}
	}
	return paths
}
