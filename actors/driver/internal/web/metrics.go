package web

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/service"
	"github.com/muster/muster/actors/driver/internal/stats"
	"github.com/muster/muster/messages"
)

func (s *Server) metrics(w http.ResponseWriter, r *http.Request) {
	var m scrape
	for _, collect := range []func(context.Context, *scrape) error{s.collectTasks, s.collectExecutors} {
		if err := collect(r.Context(), &m); err != nil {
			fail(w, r, err)
			return
		}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

// scrape is the metrics of one moment, as a collector.
type scrape []prometheus.Metric

func (scrape) Describe(chan<- *prometheus.Desc) {}

func (m scrape) Collect(to chan<- prometheus.Metric) {
	for _, metric := range m {
		to <- metric
	}
}

// family returns a function that adds a series, given the values of these labels.
func (m *scrape) family(kind prometheus.ValueType, name, help string, labels ...string) func(uint64, ...string) {
	desc := prometheus.NewDesc("muster_"+name, help, labels, nil)
	return func(value uint64, values ...string) {
		*m = append(*m, prometheus.MustNewConstMetric(desc, kind, float64(value), values...))
	}
}

func (m *scrape) histogram(name, help string, h *stats.Histogram) {
	count, sum, buckets := h.Cumulative()
	*m = append(*m, prometheus.MustNewConstHistogram(prometheus.NewDesc("muster_"+name, help, nil, nil), count, sum, buckets))
}

func (s *Server) collectTasks(ctx context.Context, m *scrape) error {
	totals, err := service.Ask(ctx, s.Service, (*control.Control).Totals)
	if err != nil {
		return err
	}
	ended := m.family(prometheus.CounterValue, "tasks_ended_total", "Tasks that have been given a result.", "pool", "state")
	unfinished := map[string]backlog{}
	for pool, count := range totals.Pools {
		ended(count.Succeeded, pool, messages.StateSucceeded)
		ended(count.Failed, pool, messages.StateFailed)
		unfinished[pool] = backlog{}
	}
	if err := s.countUnfinished(ctx, unfinished); err != nil {
		return err
	}
	tasks := m.family(prometheus.GaugeValue, "tasks", "Tasks that have no result yet.", "pool", "state")
	jobs := m.family(prometheus.GaugeValue, "jobs", "Jobs that have not ended.", "pool")
	for pool, b := range unfinished {
		tasks(b.waiting, pool, messages.StateWaiting)
		tasks(b.running, pool, messages.StateRunning)
		jobs(b.jobs, pool)
	}
	placed := m.family(prometheus.CounterValue, "attempts_placed_total", "Ended attempts of tasks that preferred a place, by how near to it they ran.", "locality")
	for _, locality := range []string{"process", "node", "rack", "any"} {
		placed(totals.Localities[locality], locality)
	}
	m.family(prometheus.CounterValue, "executors_lost_total", "Executors that vanished without leaving.")(totals.LostExecutors)
	m.histogram("scheduling_delay_seconds", "Time from an attempt's launch to its report, less the time that it ran.", &totals.Delay)
	m.histogram("commit_seconds", "Time taken to sync a group of results to disk.", &totals.Commits)
	return nil
}

type backlog struct{ jobs, waiting, running uint64 }

func (s *Server) countUnfinished(ctx context.Context, byPool map[string]backlog) error {
	for request := (messages.JobsRequest{Unfinished: true}); ; {
		page, err := s.Service.Jobs(ctx, &request)
		if err != nil || len(page.Jobs) == 0 {
			return err
		}
		for i := range page.Jobs {
			job := &page.Jobs[i]
			pool := stats.PoolLabel(byPool, job.Pool)
			b := byPool[pool]
			byPool[pool], request.Before = backlog{b.jobs + 1, b.waiting + job.Waiting, b.running + job.Running}, job.ID
		}
	}
}

func (s *Server) collectExecutors(ctx context.Context, m *scrape) error {
	members, err := service.Ask(ctx, s.Service, (*control.Control).Executors)
	if err != nil {
		return err
	}
	byState := map[string]uint64{}
	var cores, used uint64
	for i := range members {
		byState[members[i].State]++
		cores, used = cores+uint64(members[i].CPUs), used+uint64(members[i].CPUsUsed)
	}
	executors := m.family(prometheus.GaugeValue, "executors", "Executors that are members of the cluster.", "state")
	for _, state := range executorStates() {
		if state != stats.StateLost {
			executors(byState[state], state)
		}
	}
	m.family(prometheus.GaugeValue, "cores", "Cores of all executors.")(cores)
	m.family(prometheus.GaugeValue, "cores_used", "Cores that attempts hold.")(used)
	return nil
}
