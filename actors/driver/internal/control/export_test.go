package control

// WindowBytes is the memory that the tasks which wait to start take, or have reserved, over all jobs.
func (c *Control) WindowBytes() int { return c.budget.used() }

// JobsInMemory counts the jobs and runs that the control has not forgotten.
func (c *Control) JobsInMemory() int { return len(c.jobs) + len(c.byRun) + len(c.bySet) }
