package machine

import (
	"path"
	"slices"
	"strings"
)

// cgroups returns the folders whose limits on a controller bind this process: its own cgroup's and
// each ancestor's. It assumes the usual mount points, since reading the mount table can be slow.
//
// A container may see its own cgroup at the mount point while /proc names it by the host's path.
// The folders in between then do not exist, and the last one is the right one.
func (h host) cgroups(controller string) []string {
	var mount, group string
	for line := range strings.Lines(h.read("proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		switch {
		case len(fields) < 3:
		case slices.Contains(strings.Split(fields[1], ","), controller): // version 1
			mount, group = "sys/fs/cgroup/"+controller, fields[2]
		case fields[1] == "" && mount == "": // version 2
			mount, group = "sys/fs/cgroup", fields[2]
		}
	}
	if mount == "" {
		return nil
	}
	var folders []string
	for group = path.Join("/", group); group != "/"; group = path.Dir(group) {
		folders = append(folders, mount+group)
	}
	return append(folders, mount)
}
