package kubernetes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/launch"
	"github.com/muster/muster/cmd/muster/internal/launch/kubernetes/kubeapi"
	"github.com/muster/muster/cmd/muster/internal/launch/sizing"
)

const (
	// Pods are listed every busyPoll while one is starting or ending, and else every quietPoll. Each pod adds
	// pollPerPod, which bounds the load on the API server.
	busyPoll, quietPoll, pollPerPod = time.Second, 30 * time.Second, 10 * time.Millisecond
	// eventPoll is how often the events of a pod that is slow to start are read.
	eventPoll = 5 * time.Second
	// batch bounds the pods that are created before the launcher looks at how they fare.
	batch = 32
	// After a step that failed, the pause doubles between these bounds.
	firstTroublePause, longestTroublePause = time.Second, 30 * time.Second
)

type launcher struct {
	Config
	driver    *client.Client
	namespace *namespace
	sizer     *sizing.Sizer
	news      *launch.News
	// args are those that all executors share.
	args []string
	// recipe is the value of recipeLabel.
	recipe string
	began  time.Time

	// pods is what Kubernetes said at listedAt, which is zero if that is out of date, and the pods created since.
	pods     []*tracked
	listedAt time.Time
	// listed is set after the first listing.
	listed bool
	// taken is the number of the last pod that was refused for its name, until a listing shows it or another is created.
	taken int
	// settled is set while each pod has an executor at the driver.
	settled      bool
	eventsReadAt time.Time
	troublePause time.Duration
}

// tracked is a pod with what the launcher remembers of it.
type tracked struct {
	*pod
	// counted is set once the Sizer knows of it, and vanished once Kubernetes no longer does.
	counted, vanished bool
	// joined is set once its executor has been seen, which may be before its node reports that it runs.
	joined bool
	// outdated is set if the last launcher made it with other options, which may be why it has not started.
	outdated bool
	// reported is set once the launcher has said how the pod ended, and unschedulable once that it found no node.
	reported, unschedulable bool
	// warning is the latest from its node.
	warning cause
}

func (l *launcher) now() time.Duration { return time.Since(l.began) }

// membersByPod finds executors by their pod's id.
func membersByPod(executors []client.ExecutorStatus) map[string]*client.ExecutorStatus {
	members := map[string]*client.ExecutorStatus{}
	for i := range executors {
		if id, found := strings.CutPrefix(executors[i].Label, labelPrefix); found {
			members[id] = &executors[i]
		}
	}
	return members
}

// step asks Kubernetes only when its last answer is old or is about to be acted on.
func (l *launcher) step(ctx context.Context) error {
	poll := quietPoll
	if !l.settled {
		poll = busyPoll
	}
	fresh := time.Since(l.listedAt) >= poll+time.Duration(len(l.pods))*pollPerPod
	d, err := l.decide(ctx, fresh)
	if err == nil && !fresh && d.Submit+len(d.Surplus)+len(d.Stuck) > 0 {
		d, err = l.decide(ctx, true)
	}
	if err != nil {
		return err
	}
	for _, job := range slices.Sorted(maps.Keys(d.Unfit)) {
		l.news.Tell(fmt.Sprint("job ", job), "job %d gets no pod: %s", job, d.Unfit[job])
	}
	if err := l.remove(ctx, d); err != nil {
		return err
	}
	l.create(ctx, min(d.Submit, batch))
	l.readEvents(ctx)
	return nil
}

// troubled reports a step that failed, and returns how long to wait before the next.
func (l *launcher) troubled(err error) time.Duration {
	l.news.Interrupted("%v; trying again, ever less often", err)
	l.troublePause = min(max(2*l.troublePause, firstTroublePause), longestTroublePause)
	return l.troublePause
}

// list brings l.pods up to date. A pod that has vanished stays until its end is reported.
func (l *launcher) list(ctx context.Context) error {
	pods, err := l.namespace.pods(ctx)
	if err != nil {
		return err
	}
	earlier := map[string]*tracked{}
	for _, t := range l.pods {
		t.vanished, earlier[t.Metadata.UID] = true, t
	}
	for _, p := range pods {
		if p.number() == l.taken {
			l.taken = 0
		}
		if t := earlier[p.Metadata.UID]; t != nil {
			t.pod, t.vanished = p, false
		} else {
			l.pods = append(l.pods, &tracked{pod: p, outdated: !l.listed && p.Metadata.Labels[recipeLabel] != l.recipe})
		}
	}
	l.listedAt, l.listed = time.Now(), true
	return nil
}

func (l *launcher) decide(ctx context.Context, list bool) (d sizing.Decision, err error) {
	if list {
		if err := l.list(ctx); err != nil {
			return d, err
		}
	}
	view, err := launch.Demand(ctx, l.driver)
	if err != nil {
		return d, err
	}
	members := membersByPod(view.Executors)
	var live, ended []*tracked
	l.settled = true
	for _, t := range l.pods {
		member := members[t.id()]
		t.joined = t.joined || member != nil
		_, over := t.ending()
		// A deleted pod holds its room while it finishes its tasks. One on a dead node may never go away.
		finishing := member != nil && t.deleted() && t.executor().State.Running != nil
		l.settled = l.settled && (t.reported && t.deleted() || member != nil && member.State != "draining" && !over)
		switch {
		case t.reported:
		case t.vanished || over && !finishing:
			ended = append(ended, t)
		case t.outdated && !t.joined && !t.started():
			t.reported = true
			l.Say("deleting pod %s, which was made with other options and has not started", t.name())
		default:
			t.counted, live = true, append(live, t)
			view.Allocations = append(view.Allocations, t.allocation(t.joined))
		}
	}
	endings := map[string]sizing.Ending{}
	for _, e := range l.sizer.Observe(l.now(), view) {
		endings[e.ID] = e
	}
	for _, t := range live {
		l.reportProgress(t)
	}
	for _, t := range ended {
		l.reportEnd(t, endings[t.id()])
	}
	l.pods = slices.DeleteFunc(l.pods, func(t *tracked) bool { return t.vanished })
	return l.sizer.Decide(l.now(), view), nil
}

// reportProgress leaves a pod that finds no node pending, since that is what makes an autoscaler add one.
func (l *launcher) reportProgress(t *tracked) {
	why, unscheduled := t.condition("PodScheduled", "False")
	switch {
	case t.joined:
		l.news.Tell(t.id(), "pod %s has joined", t.name())
	case unscheduled:
		l.news.Tell(t.id(), "pod %s cannot be scheduled: %v", t.name(), why)
		if !t.unschedulable {
			t.unschedulable = true
			l.sizer.Failed(l.now())
		}
	case t.warning != cause{} && !t.started():
		l.news.Tell(t.id(), "pod %s has not started: %v", t.name(), t.warning)
	}
}

func (l *launcher) reportEnd(t *tracked, history sizing.Ending) {
	t.reported = true
	e, over := t.ending()
	if !over {
		e = ending{text: "was deleted"}
	}
	switch {
	case e.failure:
		l.fail("pod %s %s", t.name(), e.text)
	case history.Fruitless:
		l.fail("pod %s ran out of time before any of its tasks finished; raise activeDeadlineSeconds, or give the job an --estimate", t.name())
	case t.counted && !history.Joined:
		l.fail("pod %s %s, and no executor joined from it", t.name(), e.text)
	default:
		l.Say("pod %s %s", t.name(), e.text)
	}
}

func (l *launcher) fail(format string, args ...any) {
	l.Say("%s; creating no pod for %v", fmt.Sprintf(format, args...), l.sizer.Failed(l.now()).Round(time.Second))
}

// remove deletes the pods that have ended, and those that the decision gives up.
func (l *launcher) remove(ctx context.Context, d sizing.Decision) error {
	for _, t := range l.pods {
		stuck, surplus := slices.Contains(d.Stuck, t.id()), slices.Contains(d.Surplus, t.id())
		if !stuck && !surplus && (!t.reported || t.deleted()) {
			continue
		}
		l.listedAt = time.Time{}
		if err := l.namespace.delete(ctx, t.pod); err != nil {
			return err
		}
		t.reported = true
		l.sizer.Cancelled(t.id())
		if stuck {
			l.fail("deleted pod %s, since no executor joined from it in %v; check that pods can reach the driver at %s", t.name(), sizing.JoinTimeout, l.PodDriver)
		} else if surplus {
			l.Say("deleted pod %s, which no task needs", t.name())
		}
	}
	return nil
}

// create numbers the pods on from the highest that exists. So if another launcher acts on the same listing, or a killed
// one's request is still on its way, both ask for the same name, and Kubernetes creates one pod.
func (l *launcher) create(ctx context.Context, count int) {
	if count == 0 {
		return
	}
	l.listedAt = time.Time{}
	owner, err := l.namespace.provideSecret(ctx)
	number := l.taken // such a pod is no launcher's, as when somebody has taken its label off to examine it
	for _, t := range l.pods {
		number = max(number, t.number())
	}
	for ; count > 0 && err == nil; count-- {
		number++
		definition, id := l.define(number, owner)
		var created *pod
		// A request that is cut off may still create its pod, after the last listing that would find it.
		if created, err = l.namespace.create(context.WithoutCancel(ctx), definition, false); err == nil {
			l.pods, l.taken = append(l.pods, &tracked{pod: created, counted: true}), 0
			l.sizer.Submitted(id)
			l.Say("created pod %s", created.name())
		} else if kubeapi.Reason(err) == "AlreadyExists" {
			l.taken = number
		}
		err = errors.Join(err, ctx.Err())
	}
	if err != nil && ctx.Err() == nil && kubeapi.Code(err) != http.StatusConflict {
		l.fail("%v", err)
	}
}

func (l *launcher) define(number int, owner object) (definition object, id string) {
	id = strings.ToLower(rand.Text()[:8])
	name, labels := l.namespace.launcher, map[string]string{launcherLabel: l.namespace.launcher, idLabel: id, recipeLabel: l.recipe}
	args := slices.Concat(l.args, []string{"--label", labelPrefix + id})
	args[slices.Index(args, "--driver")+1] = l.Cluster.WithStandbys(l.PodDriver)
	return l.Template.instance(fmt.Sprint(name, "-", number), labels, owner, args), id
}

// readEvents asks about the oldest pod that has a node and has not started. The others probably wait for the same.
func (l *launcher) readEvents(ctx context.Context) {
	i := slices.IndexFunc(l.pods, func(t *tracked) bool { return t.Spec.NodeName != "" && !t.started() && !t.joined && !t.reported })
	if i < 0 {
		l.eventsReadAt = time.Now()
	} else if time.Since(l.eventsReadAt) >= eventPoll {
		l.eventsReadAt = time.Now()
		if warning, err := l.namespace.warning(ctx, l.pods[i].pod); err == nil { // the right to read events is optional
			l.pods[i].warning = warning
		}
	}
}
