package cgroup

import "syscall"

// StartInside makes a new process start in the group. Moving it there afterwards would take milliseconds,
// in which it could fork.
func (g *Group) StartInside(sys *syscall.SysProcAttr) { sys.UseCgroupFD, sys.CgroupFD = true, g.fd }
