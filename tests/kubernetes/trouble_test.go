//go:build linux

package kubernetes_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

func unschedulable(t *testing.T, s *site) {
	launcher := s.launch("--cpus", "64")
	first := s.submitHeld(1)
	awaitSaid(t, launcher, "cannot be scheduled: Unschedulable: .*Insufficient cpu")
	s.Must("cancel", first)
	awaitSaid(t, launcher, "which no task needs")
	job := s.submitHeld(5, "--cpus", "64")
	awaitSaid(t, launcher, "(?s)no task needs.*cannot be scheduled")
	if pods := s.executorPods(); len(pods) != 1 {
		t.Errorf("after a pod found no node, %d more were created at once", len(pods))
	}
	// The user mends the size. The pod that is left pending must not stand in for one that could start.
	launcher.Kill()
	s.Must("cancel", job)
	job = s.submitHeld(1)
	awaitSaid(t, s.launch(), "made with other options")
	s.release(job)
	s.awaitPods(1)
}

func missingImageBacksOff(t *testing.T, s *site) {
	launcher := s.launch("--image", missingImage)
	s.submitHeld(3)
	awaitSaid(t, launcher, "cannot start: ErrImagePull: no such image; creating no pod for 5s")
	// A slow node may report on one of the first three after the pause, so the next pause may be 10 s or more.
	awaitSaid(t, launcher, `(?s)cannot start.*created pod.*creating no pod for \d\ds`)
	s.awaitPods(0)
	_, later, _ := strings.Cut(launcher.Stderr(), "cannot start")
	if regexp.MustCompile("created pod .*\ncreated pod ").MatchString(later) {
		t.Errorf("after a failure, pods must be tried one at a time:\n%s", later)
	}
}

func slowStart(t *testing.T, s *site) {
	launcher := s.launch("--image", slowImage)
	s.submitHeld(1)
	p := s.awaitPods(1)[0].Metadata
	s.call(http.MethodPost, "events", object{
		"metadata": object{"name": "e"}, "involvedObject": object{"kind": "Pod", "namespace": s.name, "name": p.Name, "uid": p.UID},
		"type": "Warning", "reason": "FailedMount", "message": "no such\x1b volume",
	}, nil)
	awaitSaid(t, launcher, `has not started: FailedMount: no such\\x1b volume`)
	stop(t, launcher)
	s.awaitPods(0)
}

func laggingNode(t *testing.T, s *site) {
	launcher := s.launch("--image", unreportedImage, "--idle-timeout", "3s")
	job := s.submitHeld(1)
	awaitSaid(t, launcher, "has joined")
	s.release(job)
	awaitSaid(t, launcher, "has ended\n")
}

func outOfMemory(t *testing.T, s *site) {
	launcher := s.launch()
	job := s.submitHeld(1)
	s.driver.AwaitRunning(job, 1)
	s.node.killForMemory(s.awaitPods(1)[0])
	awaitSaid(t, launcher, `was killed for memory: OOMKilled \(exit 137\).*creating no pod for 5s`)
	s.release(job)
}

func failingExecutor(t *testing.T, s *site) {
	launcher := s.launch("--idle-timeout", "1s", "--pod-driver", harness.OwnLoopback()+":1")
	s.submitHeld(1)
	awaitSaid(t, launcher, `has failed: Error \(exit 255\): .*gave up joining.*creating no pod for 5s`)
}

func quota(t *testing.T, s *site) {
	s.call(http.MethodPost, "resourcequotas", `{"metadata": {"name": "small"}, "spec": {"hard": {"pods": "1"}}}`, nil)
	harness.Eventually(t, "the quota is in force", func() bool {
		var quota struct{ Status struct{ Used object } }
		s.call(http.MethodGet, "resourcequotas/small", nil, &quota)
		return len(quota.Status.Used) > 0
	})
	launcher := s.launch()
	job := s.submitHeld(3)
	awaitSaid(t, launcher, "exceeded quota: small.*creating no pod for 10s")
	s.driver.AwaitRunning(job, 1)
	s.release(job)
}

// The rights that are granted here are those that the manual lists.
func missingRight(t *testing.T, s *site) {
	s.Write("kubeconfig", s.plane.kubeconfig(s.plane.server, s.name, object{"token": s.tokenOf("default")}))
	grant := func(resource string, verbs ...string) {
		name := object{"name": resource}
		s.call(http.MethodPost, "roles", object{"metadata": name, "rules": []object{{"apiGroups": []string{""}, "resources": []string{resource}, "verbs": verbs}}}, nil)
		s.call(http.MethodPost, "rolebindings", object{
			"metadata": name, "roleRef": object{"kind": "Role", "name": resource}, "subjects": []object{{"kind": "ServiceAccount", "name": "default"}},
		}, nil)
	}
	job := s.submitHeld(1)
	launcher := s.launch()
	awaitSaid(t, launcher, `warning: .*cannot create resource "pods"`)
	awaitSaid(t, launcher, `cannot list resource "pods".*trying again`)
	grant("pods", "create", "list", "delete")
	awaitSaid(t, launcher, `cannot get resource "secrets".*creating no pod for 5s`)
	grant("secrets", "create", "get", "delete")
	s.release(job)
	stop(t, launcher)
	s.awaitPods(0)
	if count := strings.Count(launcher.Stderr(), "cannot list"); count != 1 {
		t.Errorf("it said the same %d times", count)
	}
}

func mistakes(t *testing.T, s *site) {
	s.Write("misspelt.yaml", "spec: {nodeSelecter: {a: b}}")
	s.Write("invalid.yaml", "spec: {containers: [{volumeMounts: [{name: data, mountPath: /data}]}]}")
	s.Write("job.yaml", "kind: Job")
	s.Write("stranger", s.plane.kubeconfig(s.plane.server, s.name, object{"token": "wrong"}))
	s.Write("away", s.plane.kubeconfig("https://"+harness.OwnLoopback()+":1", s.name, object{}))
	s.Write("empty", "")
	s.call(http.MethodPost, "secrets", `{"metadata": {"name": "other"}, "stringData": {"secret": "password"}}`, nil)
	for args, want := range map[string]string{
		"--image=":                     "give --image",
		"--pod-template misspelt.yaml": `unknown field "spec.nodeSelecter"`,
		"--pod-template invalid.yaml":  `Not found: "data"`,
		"--pod-template job.yaml":      "job.yaml: it is a Job",
		"--pod-template none.yaml":     "no such file",
		"--namespace nowhere":          `namespaces "nowhere" not found`,
		"--context prod":               `no context "prod"; it has: test`,
		"--kubeconfig stranger":        "does not accept the credentials",
		"--kubeconfig away":            "cannot reach Kubernetes",
		"--kubeconfig empty":           "found no Kubernetes cluster",
		"--pod-secret none":            `secrets "none" not found`,
		"--pod-secret other":           "does not hold this driver's secret",
		"--pod-driver a:b:c":           "--pod-driver",
		"--pod-driver=":                "pods cannot reach the driver",
		"--name GPU":                   "lower-case",
		"--mem 512":                    "with a unit",
		"--max-workers 0":              "1 or more",
		"muster:1":                     "did not expect",
		"-- --cpus 3":                  "sets the executors' --cpus itself",
	} {
		if result := s.Run(s.launchArgs(strings.Fields(args)...)...); result.Exit != 255 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: want exit 255 and %q, got %+v", args, want, result)
		}
	}
}
