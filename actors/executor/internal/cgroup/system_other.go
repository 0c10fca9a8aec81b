//go:build !linux

package cgroup

import "syscall"

// StartInside does nothing: Claim succeeds only on Linux.
func (g *Group) StartInside(*syscall.SysProcAttr) {}
