package runner

import "github.com/muster/muster/actors/internal/template"

// CheckShell looks afresh for the shell, if a task with these values needs one.
func (p *Program) CheckShell(values template.Values) error {
	if !p.shellIsSet && p.cmd.Words(values) != nil {
		return nil
	}
	_, err := p.findShell()
	return err
}
