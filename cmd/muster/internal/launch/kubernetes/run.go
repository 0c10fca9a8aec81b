// Package kubernetes gets executors from Kubernetes: it creates a pod for each while tasks wait, and deletes the
// pods that have ended or are not needed.
package kubernetes

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/launch"
	"github.com/muster/muster/cmd/muster/internal/launch/kubernetes/kubeapi"
	"github.com/muster/muster/cmd/muster/internal/launch/sizing"
)

const (
	// leaveTimeout is within the 30 s that Kubernetes gives a launcher in a pod to end.
	leaveTimeout = 25 * time.Second
	// leaveDriverTimeout is short, since the driver is often stopped together with the launcher.
	leaveDriverTimeout = 2 * time.Second
)

// Run creates and deletes pods until ctx ends. It then deletes those that run no task. The others end once their
// executors are idle, unless the next launcher finds them first.
func Run(ctx context.Context, driver *client.Client, cfg Config) error {
	l, err := newLauncher(ctx, driver, cfg)
	if err == nil {
		err = l.rehearse(ctx)
	}
	if ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	for ctx.Err() == nil {
		pause := launch.DriverPoll
		if err := l.step(ctx); err != nil && ctx.Err() == nil {
			pause = l.troubled(err)
		} else {
			l.troublePause = 0
		}
		l.news.EndStep()
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
	defer cancel()
	if err := l.leave(leaving); err != nil {
		return fmt.Errorf("%w; delete what is left with `%s`", err, l.removal())
	}
	return nil
}

func newLauncher(ctx context.Context, driver *client.Client, cfg Config) (*launcher, error) {
	cfg.Kubernetes.Namespace = cmp.Or(cfg.Kubernetes.Namespace, cfg.Template.namespace)
	api, err := kubeapi.New(cfg.Kubernetes)
	if err != nil {
		return nil, err
	}
	if cfg.PodDriver, err = cfg.driverForPods(ctx); err != nil {
		return nil, err
	}
	name := strings.TrimSuffix("muster-"+cfg.Cluster.Secret.Token("kubernetes")[:8]+"-"+cfg.Name, "-")
	n := &namespace{api: api, launcher: name, secret: cfg.Cluster.Secret, secretName: cmp.Or(cfg.PodSecret, name)}
	shape := cfg.Template.shape
	shape.Resources = cfg.Resources
	args := cfg.executorArgs(cfg.PodDriver, cfg.Template.mountSecret(n.secretName))
	recipe, err := json.Marshal([]any{cfg.Template.pod, args})
	if err != nil {
		return nil, err
	}
	return &launcher{
		Config: cfg, driver: driver, namespace: n, news: launch.NewNews(cfg.Say), began: time.Now(),
		args: args, recipe: fmt.Sprintf("%.8x", sha256.Sum256(recipe)),
		sizer: sizing.New(sizing.Config{LabelPrefix: labelPrefix, Max: cfg.MaxWorkers, Shape: shape}),
	}, nil
}

// rehearse has Kubernetes check a pod without creating it, so that a mistake shows before any task waits. A refusal that
// may pass, such as a full quota or a right that is yet to be granted, is only a warning.
func (l *launcher) rehearse(ctx context.Context) error {
	n := l.namespace
	definition, _ := l.define(0, nil)
	_, err := n.create(ctx, definition, true)
	if err == nil && !n.ownsSecret() {
		_, err = n.readSecret(ctx)
	}
	switch code := kubeapi.Code(err); {
	case code == http.StatusForbidden || code == http.StatusTooManyRequests || code >= http.StatusInternalServerError:
		l.Say("warning: Kubernetes would refuse a pod now: %v", err)
	case code == http.StatusBadRequest || code == http.StatusUnprocessableEntity:
		return fmt.Errorf("the pod is not valid: %w", err)
	case err != nil:
		return err
	}
	shape := l.Template.shape
	l.Say("while tasks wait, creating at most %d pods named %s-N in the namespace %s of %s; each offers cpus=%d mem=%s gpus=%d to the driver at %s",
		l.MaxWorkers, n.launcher, n.api.Namespace, n.api.Server, shape.CPUs, units.BytesSize(float64(shape.Memory)), shape.GPUs, l.PodDriver)
	return nil
}

// leave deletes the pods that are not at work, and the launcher's Secret unless a pod still needs its owner.
func (l *launcher) leave(ctx context.Context) error {
	pods, err := l.namespace.pods(ctx)
	if err != nil {
		return err
	}
	asking, cancel := context.WithTimeout(ctx, leaveDriverTimeout)
	defer cancel()
	view, driverErr := launch.Demand(asking, l.driver)
	members, staying := membersByPod(view.Executors), 0
	for _, p := range pods {
		_, over := p.ending()
		e := members[p.id()]
		// A driver that has just started, as in an upgrade, lists only the executors that are back.
		away := e == nil && len(view.Jobs) > 0 && slices.ContainsFunc(l.pods, func(t *tracked) bool { return t.joined && t.id() == p.id() })
		switch {
		case p.deleted():
		case !over && (e != nil && e.Running > 0 || away || driverErr != nil && p.started()):
			staying++
		default:
			err = cmp.Or(err, l.namespace.delete(ctx, p))
		}
	}
	if staying > 0 {
		l.Say("pods that may have tasks (%d) go on until they are idle; the next launcher clears them away, and so does `%s`", staying, l.removal())
		return err
	}
	return cmp.Or(err, l.namespace.withdrawSecret(ctx))
}

// removal is the command that deletes all that the launcher has created.
func (l *launcher) removal() string {
	kinds := "pods"
	if l.namespace.ownsSecret() {
		kinds += ",secrets"
	}
	return fmt.Sprintf("kubectl delete %s -n %s -l %s=%s", kinds, l.namespace.api.Namespace, launcherLabel, l.namespace.launcher)
}
