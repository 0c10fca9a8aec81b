package client

import (
	"encoding/json"
	"slices"
	"testing"
)

// Options that are accepted must be ones that the driver can schedule by.
func FuzzPythonOptions(f *testing.F) {
	for _, seed := range [][2]string{{"cpus", "4"}, {"mem", "8G,16G"}, {"gpus", "0.5"}, {"resources", "a=1,b=2"}, {"timeout", "1d2h"}, {"retries", "0"}, {"require", ","}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, name, value string) {
		text, _ := json.Marshal(map[string][]string{name: {value}})
		o, err := parsePythonOptions(string(text))
		if err != nil {
			return
		}
		s := &o.stage
		negative := s.CPUs < 0 || !(s.GPUs >= 0) || s.MaxAttempts < 0 || o.job.MaxRunning < 0 || min(s.RetryDelay, o.estimate, o.job.Delay, o.idleTimeout) < 0
		if negative || !slices.IsSorted(s.Memory) || !slices.IsSorted(s.Timeouts) || o.job.RequireHosts && len(o.hosts) == 0 {
			t.Fatalf("%s gave %+v", text, o)
		}
		for _, r := range s.Resources {
			if r.Name == "" || r.Amount < 1 {
				t.Fatalf("%s gave the resource %v", text, r)
			}
		}
	})
}
