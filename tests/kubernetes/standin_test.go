//go:build linux

package kubernetes_test

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/tests/harness"
)

// Images that a stand-in treats in ways of their own.
const (
	missingImage = "missing.test/muster"
	// slowImage stays in ContainerCreating.
	slowImage = "slow.test/muster"
	// unreportedImage runs, but its pod shows as pending until it has ended, as on a node whose reports lag.
	unreportedImage = "unreported.test/muster"
)

// standIn plays the node of a namespace. It runs each pod's first container as a process of this machine, and
// reports on it as the test with a real kubelet shows a node to do.
type standIn struct {
	*namespace
	binary string
	mu     sync.Mutex
	// containers has an entry, by uid, for each pod that was ever given to the node.
	containers map[string]*container
	// most is the largest number of pods that existed at once.
	most int
}

type container struct {
	// process is nil if the image did not arrive.
	process *exec.Cmd
	ended   chan struct{}
	log     strings.Builder
	// reason replaces the one that its exit status would give.
	reason               string
	stopping, isReported bool
}

func (n *namespace) startStandIn() *standIn {
	n.T.Helper()
	s := &standIn{namespace: n, binary: harness.Binary(n.T), containers: map[string]*container{}}
	room := object{"cpu": "16", "memory": "64Gi", "pods": "50", "nvidia.com/gpu": "4"}
	must(n.T, n.plane.try(http.MethodPost, "/api/v1/nodes", object{
		"metadata": object{"name": n.name, "labels": object{"test": n.name}}, "status": object{"capacity": room, "allocatable": room},
	}, nil))
	var running sync.WaitGroup
	running.Go(func() {
		for n.T.Context().Err() == nil {
			if err := s.sync(); err != nil {
				n.T.Log("the node:", err) // a pod may go at any time
			}
			time.Sleep(200 * time.Millisecond)
		}
	})
	n.T.Cleanup(func() {
		running.Wait()
		for _, c := range s.containers {
			c.signal(syscall.SIGKILL)
			<-c.ended
		}
	})
	return s
}

func (c *container) signal(s syscall.Signal) {
	if c.process != nil {
		_ = c.process.Process.Signal(s)
	}
}

func (s *standIn) sync() (err error) {
	var list struct{ Items []pod }
	if err := s.plane.try(http.MethodGet, s.path("pods?labelSelector=muster/launcher"), nil, &list); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.most = max(s.most, len(list.Items))
	for _, p := range list.Items {
		if c := s.containers[p.Metadata.UID]; c != nil {
			err = errors.Join(err, s.follow(p, c))
		} else if p.Spec.NodeName != "" {
			err = errors.Join(err, s.start(p))
		}
	}
	return err
}

func (s *standIn) start(p pod) error {
	c, spec := &container{ended: make(chan struct{})}, p.Spec.Containers[0]
	if spec.Image == missingImage || spec.Image == slowImage {
		waiting := object{"reason": "ContainerCreating"}
		if spec.Image == missingImage {
			waiting = object{"reason": "ErrImagePull", "message": "no such image"}
		}
		close(c.ended)
		s.containers[p.Metadata.UID] = c
		return s.report(p, "Pending", object{"waiting": waiting})
	}
	mounted, err := s.mountSecrets(p)
	if err != nil {
		return err
	}
	args := []string{}
	for _, arg := range spec.Args {
		args = append(args, mounted.Replace(arg))
	}
	c.process = s.Program(s.binary, append(args, "--host", p.Metadata.Name)...)
	c.process.Stderr, c.process.WaitDelay = &c.log, time.Second
	if err := c.process.Start(); err != nil {
		return err
	}
	go func() {
		_ = c.process.Wait() // follow reads the status
		close(c.ended)
	}()
	s.containers[p.Metadata.UID] = c
	if spec.Image == unreportedImage {
		return nil
	}
	return s.report(p, "Running", object{"running": object{}})
}

// mountSecrets writes a pod's Secrets to files, and returns what turns the pod's arguments into the process's.
func (s *standIn) mountSecrets(p pod) (*strings.Replacer, error) {
	pairs := []string{"$$", "$"}
	for _, volume := range p.Spec.Volumes {
		for _, mount := range p.Spec.Containers[0].VolumeMounts {
			if volume.Secret == nil || mount.Name != volume.Name {
				continue
			}
			var secret struct{ Data map[string][]byte }
			dir := s.Path(p.Metadata.UID + "-" + volume.Name)
			err := errors.Join(s.plane.try(http.MethodGet, s.path("secrets/"+volume.Secret.SecretName), nil, &secret), os.MkdirAll(dir, 0o700))
			for key, value := range secret.Data {
				err = errors.Join(err, os.WriteFile(filepath.Join(dir, key), value, 0o600))
			}
			if pairs = append(pairs, mount.MountPath, dir); err != nil {
				return nil, err
			}
		}
	}
	return strings.NewReplacer(pairs...), nil
}

func (s *standIn) follow(p pod, c *container) error {
	grace := p.Metadata.DeletionGracePeriodSeconds
	if grace != nil && !c.stopping {
		c.stopping = true
		c.signal(syscall.SIGTERM)
		time.AfterFunc(time.Duration(*grace)*time.Second, func() { c.signal(syscall.SIGKILL) })
	}
	select {
	case <-c.ended:
	default:
		return nil
	}
	if c.process != nil && !c.isReported {
		c.isReported = true
		code := c.process.ProcessState.ExitCode()
		if code == 0 {
			return s.report(p, "Succeeded", object{"terminated": object{"exitCode": 0, "reason": "Completed"}})
		} else if code < 0 {
			code = 128 + int(syscall.SIGKILL)
		}
		return s.report(p, "Failed", object{"terminated": object{"exitCode": code, "reason": cmp.Or(c.reason, "Error"), "message": c.log.String()}})
	}
	if grace == nil {
		return nil
	}
	return s.plane.try(http.MethodDelete, s.path("pods/"+p.Metadata.Name), object{"gracePeriodSeconds": 0, "preconditions": object{"uid": p.Metadata.UID}}, nil)
}

func (s *standIn) report(p pod, phase string, state object) error {
	spec := p.Spec.Containers[0]
	status := object{"phase": phase, "containerStatuses": []object{{"name": spec.Name, "image": spec.Image, "state": state}}}
	return s.plane.try(http.MethodPatch, s.path("pods/"+p.Metadata.Name+"/status"), object{"metadata": object{"uid": p.Metadata.UID}, "status": status}, nil)
}

func (s *standIn) signal(p pod, signal syscall.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.containers[p.Metadata.UID].signal(signal)
}

func (s *standIn) killForMemory(p pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.containers[p.Metadata.UID]
	c.reason = "OOMKilled"
	c.signal(syscall.SIGKILL)
}

// counts returns how many pods the node has been given, and how many existed at once.
func (s *standIn) counts() (total, most int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.containers), s.most
}
