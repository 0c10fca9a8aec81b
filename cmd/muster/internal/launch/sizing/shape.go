package sizing

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/docker/go-units"

	"github.com/muster/muster/actors/client"
)

// Unknown is an amount of a Shape that only a first executor can tell.
const Unknown = -1

// Shape is what one executor offers.
type Shape struct {
	// Memory is in bytes.
	CPUs, Memory, GPUs int64
	Resources          map[string]int64
	// Lifetime is 0 if it is unlimited or unknown.
	Lifetime time.Duration
}

// ShapeOf is what an executor offers when it is idle.
func ShapeOf(e *client.ExecutorStatus) Shape {
	return Shape{CPUs: int64(e.CPUs), Memory: int64(min(e.Memory, math.MaxInt64)), GPUs: int64(len(e.GPUs)), Resources: e.Resources}
}

// Slots is how many tasks with these needs run at once on the shape. If none does, it says why.
func (s Shape) Slots(needs *client.TaskNeeds) (slots int64, lack string) {
	slots = math.MaxInt32
	bound := func(have, need float64, describe func(float64) string) {
		if have == Unknown || need <= 0 || lack != "" {
			return
		}
		const rounding = 1e-9 // ten tenths of a GPU make one
		if slots = min(slots, int64(have/need+rounding)); slots == 0 {
			lack = fmt.Sprintf("a task needs %s and an executor has %s", describe(need), describe(have))
		}
	}
	counted := func(name string) func(float64) string {
		return func(n float64) string { return fmt.Sprintf("%s=%g", name, n) }
	}
	bound(float64(s.CPUs), float64(max(needs.CPUs, 1)), counted("cpus"))
	bound(float64(s.Memory), float64(needs.Memory), func(n float64) string { return "mem=" + units.BytesSize(n) })
	bound(float64(s.GPUs), needs.GPUs, counted("gpus"))
	for _, name := range slices.Sorted(maps.Keys(needs.Resources)) {
		bound(float64(s.Resources[name]), float64(needs.Resources[name]), counted(name))
	}
	if estimate := time.Duration(needs.EstimateSeconds * float64(time.Second)); lack == "" && s.Lifetime > 0 && estimate > s.Lifetime {
		return 0, fmt.Sprintf("a task is estimated at %v and an executor stays for %v", estimate, s.Lifetime)
	}
	return slots, lack
}
