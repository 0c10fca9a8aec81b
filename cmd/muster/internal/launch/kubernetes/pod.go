package kubernetes

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/cmd/muster/internal/launch/sizing"
)

const (
	// launcherLabel marks a launcher's pods. Kubernetes is the only record of them.
	launcherLabel = "muster/launcher"
	// idLabel tells a pod from earlier ones of the same name. With labelPrefix, it is the label of the pod's executor.
	idLabel     = "muster/id"
	labelPrefix = "kubernetes:"
	// recipeLabel is a hash of the options and the template that a pod was made from.
	recipeLabel = "muster/recipe"
	// containerAnnotation names the executor's container, for kubectl too.
	containerAnnotation = "kubectl.kubernetes.io/default-container"
	// messageLength bounds what is repeated of a container's last words.
	messageLength = 400
)

// pod is what the launcher reads of one of its pods.
type pod struct {
	Metadata struct {
		Name, UID           string
		Labels, Annotations map[string]string
		DeletionTimestamp   string
	}
	Spec struct {
		NodeName              string
		ActiveDeadlineSeconds int64
	}
	Status struct {
		Phase string
		cause
		StartTime                                time.Time
		Conditions                               []condition
		InitContainerStatuses, ContainerStatuses []containerStatus
	}
}

// cause is Kubernetes' reason for something, as a word and in full.
type cause struct{ Reason, Message string }

func (c cause) String() string {
	message := strings.Join(strings.Fields(c.Message), " ")
	if c.Reason == "" || message == "" {
		return c.Reason + message
	}
	return c.Reason + ": " + message
}

type condition struct {
	Type, Status string
	cause
}

type containerStatus struct {
	Name  string
	State struct {
		Waiting    *cause
		Running    *struct{}
		Terminated *termination
	}
}

type termination struct {
	ExitCode int
	cause
}

func (t termination) String() string {
	t.Reason = fmt.Sprintf("%s (exit %d)", cmp.Or(t.Reason, "Error"), t.ExitCode)
	if extra := len(t.Message) - messageLength; extra > 0 {
		t.Message = "..." + strings.ToValidUTF8(t.Message[extra:], "")
	}
	return t.cause.String()
}

func (p *pod) name() string { return p.Metadata.Name }

func (p *pod) id() string { return p.Metadata.Labels[idLabel] }

// number is the end of the pod's name. Younger pods have higher ones.
func (p *pod) number() int {
	n, _ := strconv.ParseUint(p.name()[strings.LastIndex(p.name(), "-")+1:], 10, 30) // any other name is in nobody's way
	return int(n)
}

func (p *pod) deleted() bool { return p.Metadata.DeletionTimestamp != "" }

func (p *pod) condition(kind, status string) (cause, bool) {
	for _, c := range p.Status.Conditions {
		if c.Type == kind && c.Status == status {
			return c.cause, true
		}
	}
	return cause{}, false
}

func (p *pod) executor() containerStatus {
	for _, c := range p.Status.ContainerStatuses {
		if c.Name == p.Metadata.Annotations[containerAnnotation] {
			return c
		}
	}
	return containerStatus{}
}

// started reports whether the executor's process runs. The pod's phase waits for its other containers too.
func (p *pod) started() bool { return p.Status.Phase == "Running" || p.executor().State.Running != nil }

// ending is how a pod came to be of no more use.
type ending struct {
	// text follows the pod's name in a sentence.
	text string
	// failure is set if the next pod is likely to meet the same.
	failure bool
}

// ending reports whether the pod is over, or will never run an executor.
func (p *pod) ending() (e ending, over bool) {
	exit := p.executor().State.Terminated
	finished := p.Status.Phase == "Succeeded" || p.Status.Phase == "Failed"
	disruption, disrupted := p.condition("DisruptionTarget", "True")
	switch {
	case p.Status.Reason == "DeadlineExceeded" && finished:
		return ending{text: "has reached its activeDeadlineSeconds"}, true
	case p.Status.Reason != "" && finished: // its node has refused it, or evicted it for want of memory or disk
		return ending{text: "was ended by its node: " + p.Status.String(), failure: true}, true
	case exit != nil && exit.Reason == "OOMKilled" && exit.ExitCode != 0: // with 0, only a task was killed
		return ending{text: fmt.Sprintf("was killed for memory: %v; raise its limit, or give the tasks --mem", exit), failure: true}, true
	case disrupted && (p.deleted() || finished):
		return ending{text: "was evicted: " + disruption.String()}, true
	case p.deleted():
		return ending{text: "was deleted"}, true
	case exit != nil && exit.ExitCode == 0:
		return ending{text: "has ended"}, true
	case exit != nil:
		return ending{text: "has failed: " + exit.String(), failure: true}, true
	}
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		waiting, exit := c.State.Waiting, c.State.Terminated
		if waiting != nil && !p.started() && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason) {
			return ending{text: "cannot start: " + waiting.String(), failure: true}, true
		}
		if finished && exit != nil && exit.ExitCode != 0 {
			return ending{text: fmt.Sprintf("has failed in the container %s: %v", c.Name, exit), failure: true}, true
		}
	}
	return ending{text: "has ended in the phase " + p.Status.Phase, failure: true}, finished
}

// allocation describes the pod to the Sizer. Until it starts it counts as queued, even on a node, since an
// image may take any time to arrive.
func (p *pod) allocation(joined bool) sizing.Allocation {
	a := sizing.Allocation{ID: p.id(), Queued: !joined && !p.started(), Limit: time.Duration(p.Spec.ActiveDeadlineSeconds) * time.Second}
	if a.Left = a.Limit; !p.Status.StartTime.IsZero() {
		a.Left = max(0, a.Limit-max(0, time.Since(p.Status.StartTime)))
	}
	return a
}
