package dag

import "time"

// Estimate is the one that the task was added with, to about seven digits.
func (g *Graph) Estimate(index int) time.Duration {
	return time.Duration(float64(g.tasks[index].estimate) * float64(time.Second))
}
