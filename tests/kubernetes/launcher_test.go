//go:build linux

package kubernetes_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/tests/harness"
)

// TestAPIServer shares one control plane among the tests that need no kubelet.
func TestAPIServer(t *testing.T) {
	host := harness.OwnLoopback()
	p := startPlane(t, host, "serviceaccount,resourcequota,garbagecollector,statefulset,deployment,replicaset",
		"--advertise-address="+host, "--endpoint-reconciler-type=none", "--enable-admission-plugins=PodNodeSelector", "--disable-admission-plugins=TaintNodesByCondition")
	for name, test := range map[string]func(*testing.T, *site){
		"PodsComeAndGo": podsComeAndGo, "TemplateShapesPods": templateShapesPods, "KilledLauncher": killedLauncher, "TwoLaunchers": twoLaunchers,
		"DeletionAndEviction": deletionAndEviction, "Stopping": stopping, "Unschedulable": unschedulable, "MissingImage": missingImageBacksOff,
		"SlowStart": slowStart, "OutOfMemory": outOfMemory, "FailingExecutor": failingExecutor, "Quota": quota, "MissingRight": missingRight,
		"StoppingAfterARestart": stoppingAfterARestart, "PodWithoutItsLabel": podWithoutItsLabel,
		"LaggingNode": laggingNode, "Mistakes": mistakes, "Kubeconfigs": kubeconfigs, "ExpiringCredentials": expiringCredentials, "Chart": chartInstalls,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := p.newNamespace(t)
			test(t, &site{namespace: n, node: n.startStandIn(), driver: n.StartCluster(t.TempDir(), "--http", "off")})
		})
	}
}

// site is a namespace with a node, and a driver outside the cluster.
type site struct {
	*namespace
	node   *standIn
	driver *harness.Cluster
}

func (s *site) replaceDriver(stateDir string, args ...string) {
	s.T.Helper()
	s.driver.Driver.Kill()
	s.Env = append(s.Env, "MUSTER_SECRET_FILE=")
	s.driver = s.StartCluster(stateDir, append(args, "--http", "off")...)
}

// launchArgs are overridden by later ones.
func (s *site) launchArgs(args ...string) []string {
	return append([]string{"launch", "kubernetes", "--image", "muster:test", "--pod-driver", s.driver.Address}, args...)
}

func (s *site) launch(args ...string) *harness.Process {
	s.T.Helper()
	launcher := s.Start(s.launchArgs(args...)...)
	awaitSaid(s.T, launcher, "while tasks wait")
	return launcher
}

// submitHeld submits tasks that run until release.
func (s *site) submitHeld(count int, options ...string) (job string) {
	s.T.Helper()
	args := append(options, "until [ -e released ]; do sleep 0.2; done; echo {}", ":::")
	for i := range count {
		args = append(args, fmt.Sprint(i))
	}
	return s.driver.Submit(args...)
}

// release lets a job's tasks end, and checks that none has failed.
func (s *site) release(job string) {
	s.T.Helper()
	s.Write("released", "")
	s.Must("wait", job)
}

func stop(t *testing.T, launcher *harness.Process) {
	t.Helper()
	launcher.Signal(syscall.SIGTERM)
	if result := launcher.Wait(); result.Exit != 0 {
		t.Errorf("the launcher ended with %+v", result)
	}
}

func podsComeAndGo(t *testing.T, s *site) {
	launcher := s.launch("--cpus", "2", "--mem", "1G", "--max-workers", "3", "--idle-timeout", "3s")
	unfit := s.submitHeld(1, "--cpus", "3")
	awaitSaid(t, launcher, "job "+unfit+" gets no pod: a task needs cpus=3 and an executor has cpus=2")
	s.Must("cancel", unfit)
	for _, round := range []struct{ tasks, pods, total int }{{3, 2, 2}, {9, 3, 5}} {
		_ = os.Remove(s.Path("released"))
		job := s.submitHeld(round.tasks)
		s.driver.AwaitRunning(job, uint64(min(round.tasks, 2*round.pods)))
		for _, e := range s.driver.Executors() {
			if e.CPUs != 2 || e.Memory != 1<<30 || len(e.GPUs) > 0 || !strings.HasPrefix(e.Label, "kubernetes:") {
				t.Errorf("an executor does not offer its pod's limits: %+v", e)
			}
		}
		var pods json.RawMessage
		s.call(http.MethodGet, "pods", nil, &pods)
		secret, err := os.ReadFile(s.driver.SecretFile())
		must(t, err)
		for _, form := range []string{strings.TrimSpace(string(secret))[20:], toJSON(secret)[30:60]} {
			if strings.Contains(string(pods)+launcher.Stderr(), form) {
				t.Errorf("the secret is in a pod or a message: %s", pods)
			}
		}
		s.release(job)
		s.awaitPods(0)
		if total, _ := s.node.counts(); total != round.total {
			t.Errorf("there have been %d pods, want %d", total, round.total)
		}
	}
	stop(t, launcher)
	if s.secrets() > 0 || strings.Contains(launcher.Stderr(), "creating no pod") {
		t.Errorf("the launcher left its Secret, or took a pod's end for a failure")
	}
}

func templateShapesPods(t *testing.T, s *site) {
	s.Write("pod.yaml", `
metadata:
  labels: {team: vision}
spec:
  containers:
    - name: main
      env: [{name: SINCE, value: 2024-01-01}]
      resources:
        requests: {cpu: 2500m}
        limits: {memory: 1.5Gi, nvidia.com/gpu: 2}
`)
	s.launch("--pod-template", "pod.yaml", "--resource", "licence=2", "--", "--rack", "$(SINCE)")
	s.Must("wait", s.driver.Submit("--gpus", "2", "--resource", "licence=1", "true", ":::", "a"))
	if e := s.driver.Executors()[0]; e.CPUs != 3 || e.Memory != 3<<29 || len(e.GPUs) != 2 || e.Rack != "$(SINCE)" {
		t.Errorf("the executor is %+v", e)
	}
	var pods json.RawMessage
	s.call(http.MethodGet, "pods?labelSelector=team=vision", nil, &pods)
	for _, text := range []string{`"value":"2024-01-01"`, `"$$(SINCE)"`, `"automountServiceAccountToken":false`} {
		if !strings.Contains(string(pods), text) {
			t.Errorf("the pod lacks %s: %s", text, pods)
		}
	}
}

func killedLauncher(t *testing.T, s *site) {
	job := s.submitHeld(4)
	// Each is killed as soon as it has created a pod, and so amid its requests.
	for len(s.executorPods()) < 4 {
		launcher := s.launch("--idle-timeout", "3s")
		harness.Eventually(t, "it creates a pod", func() bool { return strings.Contains(launcher.Stderr(), "created") || len(s.executorPods()) >= 4 })
		launcher.Kill()
	}
	s.driver.AwaitRunning(job, 4)
	s.release(job)
	harness.Eventually(t, "the pods have left with no launcher", func() bool { return len(s.driver.Executors()) == 0 })
	launcher := s.launch()
	s.awaitPods(0)
	stop(t, launcher)
	if total, _ := s.node.counts(); total != 4 || s.secrets() > 0 {
		t.Errorf("4 tasks got %d pods, and %d Secrets are left", total, s.secrets())
	}
}

func twoLaunchers(t *testing.T, s *site) {
	s.launch("--max-workers", "5")
	s.launch("--max-workers", "5")
	job := s.submitHeld(8)
	s.driver.AwaitRunning(job, 5)
	s.release(job)
	if total, most := s.node.counts(); total != 5 || most != 5 {
		t.Errorf("there have been %d pods and %d at once, want 5", total, most)
	}
}

// A task that is running when four executors are lost fails, so its pod is taken away more often than that.
func deletionAndEviction(t *testing.T, s *site) {
	s.replaceDriver(t.TempDir(), "--executor-timeout", "3s")
	s.Write("pod.yaml", "spec: {terminationGracePeriodSeconds: 2}")
	launcher := s.launch("--pod-template", "pod.yaml", "--max-workers", "1")
	job := s.driver.Submit("echo >>starts; until [ -e released ]; do sleep 0.2; done; echo {}", ":::", "a")
	for round := 1; round <= 4; round++ {
		harness.Eventually(t, "the task starts", func() bool { return len(s.Read("starts")) == round })
		awaitSaid(t, launcher, fmt.Sprintf("(?s)(has joined.*){%d}", round))
		if name := s.awaitPods(1)[0].Metadata.Name; round%2 == 0 {
			s.call(http.MethodDelete, "pods/"+name, nil, nil)
		} else {
			s.call(http.MethodPost, "pods/"+name+"/eviction", object{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": object{"name": name}}, nil)
		}
	}
	harness.Eventually(t, "the task starts", func() bool { return len(s.Read("starts")) == 5 })
	s.release(job)
	awaitSaid(t, launcher, "was evicted: EvictionByEvictionAPI")
	awaitSaid(t, launcher, "was deleted")
	if strings.Contains(launcher.Stderr(), "creating no pod") {
		t.Error("the launcher took a deletion for a failure")
	}
}

func stopping(t *testing.T, s *site) {
	launcher := s.launch()
	long := s.submitHeld(1)
	s.driver.AwaitRunning(long, 1)
	s.Must("run", "true", ":::", "a")
	stop(t, launcher)
	s.awaitPods(1)
	if status := s.driver.Status(long); status.Running != 1 {
		t.Errorf("the task has not run on: %+v", status)
	}
	s.release(long)
	_, command, _ := strings.Cut(launcher.Stderr(), "`kubectl ")
	command, _, _ = strings.Cut(command, "`")
	run(s.Shell, "kubectl", strings.Fields(command)...)
	if pods := s.executorPods(); len(pods)+s.secrets() > 0 {
		t.Errorf("`kubectl %s` left %v and %d Secrets", command, pods, s.secrets())
	}
}

// An upgrade of the chart stops the launcher and restarts the driver, in any order.
func stoppingAfterARestart(t *testing.T, s *site) {
	s.replaceDriver(t.TempDir(), "--executor-timeout", "5m")
	launcher := s.launch("--max-workers", "1")
	job := s.submitHeld(1)
	s.driver.AwaitRunning(job, 1)
	awaitSaid(t, launcher, "has joined")
	busy := s.awaitPods(1)[0]
	s.node.signal(busy, syscall.SIGSTOP)
	s.driver.Driver.Kill()
	s.driver.StartDriver()
	// The launcher says this only once it has heard from the new driver.
	awaitSaid(t, launcher, "job "+s.submitHeld(1, "--cpus", "3")+" gets no pod")
	stop(t, launcher)
	if pods := s.executorPods(); len(pods) != 1 || pods[0].Metadata.DeletionGracePeriodSeconds != nil || s.secrets() != 1 {
		t.Errorf("the launcher has deleted a pod at work, or its Secret: %+v", pods)
	}
	s.node.signal(busy, syscall.SIGCONT)
	s.release(job)
}

func podWithoutItsLabel(t *testing.T, s *site) {
	s.launch()
	first := s.submitHeld(1)
	s.driver.AwaitRunning(first, 1)
	s.call(http.MethodPatch, "pods/"+s.awaitPods(1)[0].Metadata.Name, `{"metadata": {"labels": {"muster/launcher": null}}}`, nil)
	s.driver.AwaitRunning(s.submitHeld(2), 2)
	s.release(first)
}
