package client

import (
	"strings"
	"testing"
)

func TestProgramsAreNamedUpToAChangeOfPath(t *testing.T) {
	for line, want := range map[string]string{
		"gzip -9 {}":                           "gzip",
		"cd {//} && A=1 python {/} | sort; cd": "cd python sort",
		"echo $(date) {#}":                     "echo date",
		"ls; source venv/bin/activate; python": "ls",
		"PATH=/opt/bin python":                 "",
		"ls; export PATH=/opt/bin; python":     "ls",
		"python() { :; }; python":              "",
		"$TOOL x":                              "",
		"if (":                                 "",
	} {
		if got := strings.Join((&Command{Words: []string{line}}).programNames(), " "); got != want {
			t.Errorf("%s names %q, want %q", line, got, want)
		}
	}
}
