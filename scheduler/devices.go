package scheduler

// deviceDemand lists the sets that need devices, by the kind and the share of each device that a task takes.
type deviceDemand map[deviceSize]map[*TaskSetManager]struct{}

type deviceSize struct {
	kind  string
	share int64
}

func (d deviceDemand) add(m *TaskSetManager) {
	for _, n := range m.need.devices {
		size := deviceSize{n.kind, n.share}
		if d[size] == nil {
			d[size] = map[*TaskSetManager]struct{}{}
		}
		d[size][m] = struct{}{}
	}
}

func (d deviceDemand) remove(m *TaskSetManager) {
	for _, n := range m.need.devices {
		size := deviceSize{n.kind, n.share}
		if delete(d[size], m); len(d[size]) == 0 {
			delete(d, size)
		}
	}
}

// waitsForMore says whether a task waits for a larger share of a device, such as a whole one.
func (d deviceDemand) waitsForMore(n deviceNeed) bool {
	for size, sets := range d {
		if size.kind != n.kind || size.share <= n.share {
			continue
		}
		for m := range sets {
			if m.live && m.waiting > 0 {
				return true
			}
		}
	}
	return false
}

// chooseDevices returns the devices for one task.
//
// A fraction goes to the least used device, where it runs fastest. But while a task waits for a larger share,
// it goes to the fullest device that has room, so that the others empty. Spark takes the first that has room.
func (o *WorkerOffer) chooseDevices(n *need) []Device {
	var devices []Device
	for _, d := range n.devices {
		if d.share == wholeDevice || o.cluster != nil && !o.cluster.spreadDevices {
			devices = o.appendFirstFree(devices, d)
			continue
		}
		// An offer without a cluster is a copy, on which preemption plans to make room.
		pack := o.cluster == nil || o.cluster.deviceDemand.waitsForMore(d)
		var best deviceShare
		for _, have := range o.devices[d.kind] {
			if have.free >= d.share && (best.free == 0 || pack && have.free < best.free || !pack && have.free > best.free) {
				best = have
			}
		}
		if best.free > 0 {
			devices = append(devices, Device{d.kind, best.address})
		}
	}
	return devices
}

func (o *WorkerOffer) appendFirstFree(devices []Device, d deviceNeed) []Device {
	wanted := len(devices) + d.count
	for _, have := range o.devices[d.kind] {
		if have.free >= d.share && len(devices) < wanted {
			devices = append(devices, Device{d.kind, have.address})
		}
	}
	return devices
}
