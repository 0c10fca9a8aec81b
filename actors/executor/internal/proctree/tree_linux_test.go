package proctree

import (
	"os"
	"slices"
	"syscall"
	"testing"
)

func TestMembers(t *testing.T) {
	const self = 10
	processes := []Process{
		{PID: 1}, {PID: 5, Parent: 1, Group: 5, Session: 5}, {PID: self, Parent: 5, Group: 5, Session: 5},
		{PID: 20, Parent: self, Group: 20, Session: 5},                       // the task
		{PID: 21, Parent: 20, Group: 21, Session: 5},                         // timeout
		{PID: 22, Parent: 1, Group: 21, Session: 5},                          // an orphan in that group
		{PID: 23, Parent: 5, Group: 19, Session: 19},                         // an orphan with the tag, under a subreaper
		{PID: 24, Parent: 20, Group: 5, Session: 5, Started: 7},              // it has joined this process's group
		{PID: 25, Parent: 20, Group: 20, Session: 5, Zombie: true},           // dead
		{PID: 30, Parent: self, Group: 30, Session: 5}, {PID: 31, Parent: 1}, // another task and its daemon
	}
	tree := Tree{Groups: []int{20}, Tag: "mine"}
	check := func(what string, want ...int) {
		t.Helper()
		table := newTable(processes, self, 0, func(pid int) string { return map[int]string{23: "mine", 31: "theirs"}[pid] })
		var got []int
		for _, p := range tree.Members(func() *Table { return table }) {
			got = append(got, p.PID)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", what, got, want)
		}
	}
	check("at first", 20, 21, 22, 23, 24)
	processes, tree.Groups[0] = []Process{{PID: 1}, {PID: 24, Parent: 1, Started: 7}}, 0
	check("after its parent has exited", 24)
	processes[1].Started++
	check("after its id was reused")
}

func TestSignalSparesALaterProcessWithTheSameID(t *testing.T) {
	self, _ := read(os.Getpid())
	if self.Parent != os.Getppid() || self.Group != syscall.Getpgrp() || self.Resident == 0 || !self.Signal(0) {
		t.Errorf("this process is %+v", self)
	}
	if self.Started--; self.Signal(0) {
		t.Error("the signal was sent")
	}
}

func FuzzAnyNameLeavesTheFieldsInPlace(f *testing.F) {
	f.Add("sleep")
	f.Add("a) Z 1 2 (\n")
	f.Add(")")
	f.Fuzz(func(t *testing.T, name string) {
		parseStat(9, []byte(name)) // it must not panic
		got, _ := parseStat(9, []byte("9 ("+name+") S 4 5 6 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 22 999 1 0 0\n"))
		if want := (Process{PID: 9, Parent: 4, Group: 5, Session: 6, Started: 22, Resident: uint64(os.Getpagesize())}); got != want {
			t.Errorf("got %+v", got)
		}
	})
}
