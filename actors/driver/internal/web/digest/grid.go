package digest

// columns is the resolution of a grid.
const columns = 256

// cell is the nanoseconds of attempts that fell into one column of one lane.
type cell struct {
	byOutcome  [outcomes]float64
	byNearness [nearnesses]float64
}

func (c *cell) merge(other *cell, share float64) {
	for i, busy := range other.byOutcome {
		c.byOutcome[i] += busy * share
	}
	for i, busy := range other.byNearness {
		c.byNearness[i] += busy * share
	}
}

// grid is the load of each lane over time.
type grid struct {
	from, step int64
	lanes      map[uint16]*[columns]cell
}

func newGrid(from, to int64) *grid {
	return &grid{from: from, step: (to-from)/columns + 1, lanes: map[uint16]*[columns]cell{}}
}

// cover halves the resolution until the grid reaches a time.
func (g *grid) cover(end int64) {
	for ; (end-g.from)/g.step >= columns; g.step *= 2 {
		for _, cells := range g.lanes {
			fine := *cells
			clear(cells[:])
			for i := range fine {
				cells[i/2].merge(&fine[i], 1)
			}
		}
	}
}

// spread calls add with each cell that a stretch of time touches, and the nanoseconds that it has there.
func (g *grid) spread(lane uint16, start, end int64, add func(*cell, float64)) {
	cells := g.lanes[lane]
	if cells == nil {
		cells = new([columns]cell)
		g.lanes[lane] = cells
	}
	start, end = max(start-g.from, 0), min(end-g.from, columns*g.step)
	for column := start / g.step; start < end; column++ {
		until := min(end, (column+1)*g.step)
		add(&cells[column], float64(until-start))
		start = until
	}
}

func (g *grid) add(s *span) {
	g.spread(s.lane, s.start, max(s.end, s.start+1), func(c *cell, busy float64) {
		c.byOutcome[s.outcome] += busy
		c.byNearness[s.nearness] += busy
	})
}

// resample adds a lane of another grid.
func (g *grid) resample(other *grid, lane uint16) {
	cells := other.lanes[lane]
	if cells == nil {
		return
	}
	for i := range cells {
		start := other.from + int64(i)*other.step
		g.spread(lane, start, start+other.step, func(c *cell, overlap float64) { c.merge(&cells[i], overlap/float64(other.step)) })
	}
}

// load gives, for each outcome and locality that a lane has, the mean number of attempts in each column.
func (g *grid) load(lane uint16) map[string][]float32 {
	load, cells := map[string][]float32{}, g.lanes[lane]
	if cells == nil {
		return load
	}
	put := func(name string, column int, busy float64) {
		if busy <= 0 {
			return
		}
		if load[name] == nil {
			load[name] = make([]float32, columns)
		}
		load[name][column] = float32(busy / float64(g.step))
	}
	for column := range cells {
		for o, busy := range cells[column].byOutcome {
			put(Outcome(o).String(), column, busy)
		}
		for n, busy := range cells[column].byNearness {
			put(nearness(n).String(), column, busy)
		}
	}
	return load
}
