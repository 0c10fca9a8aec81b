// Package slurm gets executors from Slurm: it submits allocations while tasks wait, or fills the
// allocation that it runs in.
package slurm

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/launch"
	"github.com/muster/muster/cmd/muster/internal/launch/sizing"
)

// labelPrefix and a job's id make the label that its executors show in listings.
const labelPrefix = "slurm:"

// Config describes a launcher.
type Config struct {
	Cluster launch.Cluster
	// Name tells apart the launchers of one driver.
	Name       string
	MaxWorkers int
	// Walltime is 0 for the partition's default.
	Walltime    time.Duration
	IdleTimeout time.Duration
	// Poll is how often Slurm is asked about allocations while nothing is to be done.
	Poll time.Duration
	// Resources are offered by each executor, beside what its allocation has.
	Resources map[string]int64
	LogDir    string
	// Options are passed to sbatch or srun.
	Options []string
	Say     func(format string, args ...any)
}

func (c *Config) outwardDriver(ctx context.Context) (string, error) {
	if addresses := c.Cluster.OutwardAddresses(ctx); len(addresses) > 0 {
		return addresses[0], nil
	}
	return "", fmt.Errorf("the driver at %s listens only on loopback, where no other node can reach it; start it with --listen :7077", c.Cluster.Driver)
}

// executorOptions are those that `muster executor` and `muster launch slurm` spell alike. The user's defaults
// are left out, since an executor is to offer what Slurm has granted.
func (c *Config) executorOptions(driver string) []string {
	options := []string{"--config", "off", "--driver", c.Cluster.WithStandbys(driver), "--idle-timeout", c.IdleTimeout.String()}
	for _, name := range slices.Sorted(maps.Keys(c.Resources)) {
		options = append(options, "--resource", name+"="+strconv.FormatInt(c.Resources[name], 10))
	}
	return options
}

// script names the secret's file, since Slurm keeps scripts where others may read them. It execs
// muster, which would otherwise get no time to leave when the shell is signalled.
func (c *Config) script(driver string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	words := slices.Concat([]string{self}, c.executorOptions(driver), []string{"--secret-file", c.Cluster.SecretFile})
	for i := range words {
		if words[i], err = syntax.Quote(words[i], syntax.LangPOSIX); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf(`#!/bin/sh
if [ "${SLURM_JOB_NUM_NODES:-1}" -gt 1 ]; then exec %[1]s launch slurm --srun %[2]s; fi
exec %[1]s executor --label "%[3]s" %[2]s
`, words[0], strings.Join(words[1:], " "), labelPrefix+"$SLURM_JOB_ID"), nil
}

func (c *Config) openQueue(ctx context.Context) (*queue, error) {
	driver, err := c.outwardDriver(ctx)
	if err != nil {
		return nil, err
	}
	for _, program := range []string{"sbatch", "squeue", "scancel"} {
		if _, err := exec.LookPath(program); err != nil {
			return nil, fmt.Errorf("%s is not on the PATH; run the launcher on a host that submits to Slurm", program)
		}
	}
	q := &queue{name: strings.TrimSuffix("muster-"+c.Cluster.Secret.Token("slurm")[:8]+"-"+c.Name, "-")}
	if q.logDir, err = filepath.Abs(c.LogDir); err != nil {
		return nil, err
	}
	q.script = func() (string, error) { return c.script(driver) }
	if _, err = q.script(); err != nil {
		return nil, err
	}
	// Of two options the later wins. Slurm need not requeue an allocation, since the launcher asks again.
	logs := strings.ReplaceAll(q.logPath("\x00"), "%", "%%")
	q.submission = []string{"--output", strings.Replace(logs, "\x00", "%j", 1), "--no-requeue"}
	if c.Walltime > 0 {
		q.submission = append(q.submission, "--time", strconv.FormatInt(int64((c.Walltime+time.Minute-1)/time.Minute), 10))
	}
	q.submission = slices.Concat(q.submission, c.Options, []string{"--parsable", "--job-name", q.name})
	return q, q.claim()
}

// Run submits and cancels allocations until ctx ends. It then cancels those that are still queued.
// The others end once their executors are idle, unless the next launcher finds them first.
func Run(ctx context.Context, c *client.Client, cfg Config) error {
	limits, err := predict(cfg.Options, cfg.Walltime)
	if err != nil {
		return err
	}
	limits.LabelPrefix, limits.Max, limits.Shape.Resources = labelPrefix, cfg.MaxWorkers, cfg.Resources
	q, err := cfg.openQueue(ctx)
	if err != nil {
		return err
	}
	defer q.lock.Close()
	l := &launcher{Config: cfg, driver: c, queue: q, sizer: sizing.New(limits), began: time.Now(), news: launch.NewNews(cfg.Say)}
	cfg.Say("while tasks wait, submitting allocations named %s, at most %d at once; their logs are in %s", q.name, cfg.MaxWorkers, q.logDir)
	for ctx.Err() == nil {
		pause := launch.DriverPoll
		if err := l.step(ctx); err != nil && ctx.Err() == nil {
			pause = max(pause, cfg.Poll)
			l.news.Interrupted("%v; trying again", err)
		}
		l.news.EndStep()
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	if err := q.cancelQueued(ctx, "--user", strconv.Itoa(os.Getuid()), "--name", q.name); err != nil {
		return fmt.Errorf("%w; cancel what is still queued with `scancel --name %s`", err, q.name)
	}
	return nil
}

type launcher struct {
	Config
	driver *client.Client
	queue  *queue
	sizer  *sizing.Sizer
	began  time.Time

	// entries is what Slurm said at listedAt, which is zero if that is out of date.
	entries  []entry
	listedAt time.Time
	news     *launch.News
}

func (l *launcher) now() time.Duration { return time.Since(l.began) }

// step asks Slurm only when its last answer is old or is about to be acted on.
func (l *launcher) step(ctx context.Context) error {
	fresh := l.listedAt.IsZero() || len(l.entries) > 0 && time.Since(l.listedAt) >= l.Poll
	d, err := l.decide(ctx, fresh)
	if err == nil && !fresh && d.Submit+len(d.Surplus)+len(d.Stuck) > 0 {
		d, err = l.decide(ctx, true)
	}
	if err != nil {
		return err
	}
	for _, job := range slices.Sorted(maps.Keys(d.Unfit)) {
		l.news.Tell(fmt.Sprint("job ", job), "job %d gets no allocation: %s", job, d.Unfit[job])
	}
	return l.act(ctx, d)
}

func (l *launcher) decide(ctx context.Context, askSlurm bool) (d sizing.Decision, err error) {
	if askSlurm {
		entries, err := l.queue.list(ctx)
		if err != nil {
			return d, err
		}
		l.entries, l.listedAt = entries, time.Now()
	}
	view, err := launch.Demand(ctx, l.driver)
	if err != nil {
		return d, err
	}
	present := map[string]string{}
	for i := range view.Executors {
		present[view.Executors[i].Label] = view.Executors[i].Host
	}
	for i, e := range l.entries {
		e.Left = max(0, e.Left-time.Since(l.listedAt))
		if host, joined := present[labelPrefix+e.ID]; joined {
			e.Queued, l.entries[i].Queued = false, false // the driver knows before Slurm is asked again
			l.news.Tell(e.ID, "allocation %s has joined from %s", e.ID, host)
		} else if e.Queued && e.reason != "None" {
			l.news.Tell(e.ID, "allocation %s is queued (%s)", e.ID, e.reason)
		} else if e.Held {
			l.news.Tell(e.ID, "allocation %s waits for its nodes to boot, or is suspended", e.ID)
		}
		view.Allocations = append(view.Allocations, e.Allocation)
	}
	for _, ending := range l.sizer.Observe(l.now(), view) {
		l.report(ending)
	}
	return l.sizer.Decide(l.now(), view), nil
}

func (l *launcher) report(e sizing.Ending) {
	switch {
	case !e.Joined:
		l.fail("allocation %s ended and no executor joined from it: %s", e.ID, l.queue.lastWords(e.ID))
	case e.Fruitless:
		l.fail("allocation %s ran out of time before any of its tasks finished; raise --walltime, or give the job an --estimate", e.ID)
	default:
		l.Say("allocation %s has ended", e.ID)
		l.queue.dropEmptyLog(e.ID)
	}
}

func (l *launcher) fail(format string, args ...any) {
	l.Say("%s; submitting nothing for %v", fmt.Sprintf(format, args...), l.sizer.Failed(l.now()).Round(time.Second))
}

func (l *launcher) act(ctx context.Context, d sizing.Decision) error {
	if d.Submit+len(d.Surplus)+len(d.Stuck) > 0 {
		l.listedAt = time.Time{}
	}
	for _, id := range d.Stuck {
		said := l.queue.lastWords(id)
		if err := l.queue.cancel(ctx, id); err != nil {
			return err
		}
		l.sizer.Cancelled(id)
		l.fail("cancelled allocation %s, since no executor joined from it in %v: %s", id, sizing.JoinTimeout, said)
	}
	if len(d.Surplus) > 0 {
		if err := l.queue.cancelQueued(ctx, d.Surplus...); err != nil {
			return err
		}
	}
	for _, id := range d.Surplus {
		l.sizer.Cancelled(id)
		l.Say("cancelled allocation %s, which no task needs", id)
	}
	for left := d.Submit; left > 0 && ctx.Err() == nil; left-- {
		id, err := l.queue.submit(ctx)
		if err != nil {
			l.fail("%v", err)
			break
		}
		l.sizer.Submitted(id)
		l.Say("submitted allocation %s", id)
	}
	return nil
}
