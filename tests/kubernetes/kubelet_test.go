//go:build linux

package kubernetes_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/tests/harness"
)

// guestPatience is long because the node is emulated.
const guestPatience = 6 * time.Minute

// lab is a cluster with one real node, and the image in a registry that the node can reach.
type lab struct {
	*namespace
	image string
}

func TestKubelet(t *testing.T) {
	if !*withKubelet {
		t.Skip("it boots a virtual machine; give -kubelet")
	}
	t.Parallel()
	if !isolate(t) {
		return
	}
	r := startRegistry(t)
	p := startPlane(t, "127.0.0.1", "*", "--advertise-address="+hostFromGuest, "--kubelet-preferred-address-types=Hostname")
	p.Write("Corefile", "cluster.local {\n bind 127.0.0.1\n kubernetes {\n  kubeconfig kubeconfig test\n  noendpoints\n }\n}\n")
	daemon(p.Shell, "coredns")
	l := &lab{namespace: p.newNamespace(t), image: strings.Replace(r.address, "127.0.0.1", hostFromGuest, 1) + "/muster:1"}
	bootNode(t, p, r)
	if output, err := r.build("base", "muster:1", "amd64"); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	l.await("the node is ready", func() bool {
		var node struct {
			Status struct {
				Conditions []struct{ Type, Status string }
			}
		}
		return p.try(http.MethodGet, "/api/v1/nodes/localhost", nil, &node) == nil && strings.Contains(fmt.Sprint(node), "{Ready True}")
	})
	for name, test := range map[string]func(*testing.T, *lab){"Chart": chartOnNode, "Laptop": laptopOnNode} {
		t.Run(name, func(t *testing.T) {
			own := &lab{namespace: p.newNamespace(t), image: l.image}
			defer own.describeIfFailed()
			test(t, own)
		})
	}
}

func (l *lab) await(what string, holds func() bool) {
	l.T.Helper()
	began := time.Now()
	for ; !holds(); time.Sleep(time.Second) {
		if time.Since(began) > guestPatience {
			l.T.Fatalf("gave up waiting until %s", what)
		}
	}
	l.T.Logf("after %v, %s", time.Since(began).Round(time.Second), what)
}

func (l *lab) awaitLog(read func() string, pattern string) {
	l.T.Helper()
	l.await("the launcher says "+pattern, func() bool { return regexp.MustCompile(pattern).MatchString(read()) })
}

func (l *lab) describeIfFailed() {
	if l.T.Failed() {
		l.T.Log(daemon(l.Shell, "kubectl", "get", "pods,events").Wait().Stdout)
		l.T.Log(daemon(l.Shell, "kubectl", "logs", "--prefix", "--tail=50", "--selector=app.kubernetes.io/name=muster").Wait().Stdout)
	}
}

// forward waits for the chart's driver, and points the shell at it as the chart's notes say.
func (l *lab) forward() {
	l.T.Helper()
	l.await("the driver is ready", func() bool {
		var driver struct {
			Status struct {
				Conditions []struct{ Type, Status string }
			}
		}
		return l.plane.try(http.MethodGet, l.path("pods/muster-driver-0"), nil, &driver) == nil && strings.Contains(fmt.Sprint(driver), "{Ready True}")
	})
	var secret struct{ Data struct{ Secret []byte } }
	l.call(http.MethodGet, "secrets/muster", nil, &secret)
	l.Write("secret", string(secret.Data.Secret))
	port := freePort(l.T, "127.0.0.1")
	forwarder := daemon(l.Shell, "kubectl", "port-forward", "muster-driver-0", port+":7077")
	l.await("the port is forwarded", func() bool { return forwarder.Stdout() != "" })
	l.Env = append(l.Env, "MUSTER_DRIVER=127.0.0.1:"+port, "MUSTER_SECRET_FILE="+l.Path("secret"))
}

// runWhileDeleting runs a job of two tasks, and deletes the pod of one while it runs. It returns the job.
func (l *lab) runWhileDeleting() string {
	l.T.Helper()
	// A task tells this server its pod, and then waits for the answer.
	started, release := make(chan string, 8), make(chan struct{})
	gate := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		started <- strings.TrimPrefix(r.URL.Path, "/")
		select {
		case <-release:
		case <-l.T.Context().Done():
		}
	}))
	l.T.Cleanup(gate.Close)
	command := "wget -q -O - " + strings.Replace(gate.URL, "127.0.0.1", hostFromGuest, 1) + "/$(hostname) && echo {} $(cat /sys/fs/cgroup/memory.max)"
	job := strings.TrimSpace(l.Must("submit", "--workdir", "/tmp", command, ":::", "a", "b"))
	l.await("both tasks run", func() bool { return len(started) == 2 })
	l.call(http.MethodDelete, "pods/"+<-started, nil, nil)
	l.await("the deleted pod's task runs on a new one", func() bool { return len(started) == 2 })
	close(release)
	l.Must("wait", job)
	l.wantOutput(job)
	return job
}

func (l *lab) wantOutput(job string) {
	l.T.Helper()
	if output, want := l.Must("logs", job), fmt.Sprintf("a %d\nb %[1]d\n", 128<<20); output != want {
		l.T.Errorf("the job printed %q, want %q", output, want)
	}
}

// smallPod lets several executors share the node.
const smallPod = `resources: {limits: {cpu: 1, memory: 128Mi}, requests: {cpu: 100m}}`

func chartOnNode(t *testing.T, l *lab) {
	l.restrict()
	must(t, l.plane.try(http.MethodPost, "/api/v1/persistentvolumes", `{"metadata": {"name": "disk"},
		"spec": {"capacity": {"storage": "20Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/var/lib/volume"}}}`, nil))
	l.Write("values.yaml", `{driver: {pools: "<allocations/>"}, launcher: {maxWorkers: 2}, executor: {`+smallPod+`, spec: {terminationGracePeriodSeconds: 3}}}`)
	run(l.Shell, "helm", "install", "muster", chart(), "--set", "image="+l.image, "--values", "values.yaml")
	log := func() string { return run(l.Shell, "kubectl", "logs", "deployment/muster-launcher") }
	l.forward()
	job := l.runWhileDeleting()
	l.awaitLog(log, `pod \S+ was deleted\n`)

	greedy := strings.TrimSpace(l.Must("submit", "--workdir", "/tmp", "dd if=/dev/zero of=/dev/null count=1 bs={}", ":::", "512M"))
	l.awaitLog(log, `was killed for memory: OOMKilled \(exit 137\).*creating no pod`)
	l.Run("cancel", greedy) // it may have failed already

	l.await("the driver's pod is gone", daemon(l.Shell, "kubectl", "delete", "pod", "muster-driver-0").Ended)
	l.forward()
	l.wantOutput(job)
	first := daemon(l.Shell, "kubectl", strings.Fields("exec muster-driver-0 -- muster run --workdir /tmp echo {} ::: a b c")...)
	if l.await("the manual's first job has ended", first.Ended); len(first.Stdout()) != len("a\nb\nc\n") || first.Wait().Exit != 0 {
		t.Errorf("it gave %+v", first.Wait())
	}
	t.Log(log())
	run(l.Shell, "helm", "uninstall", "muster")
	l.await("no pod is left", func() bool { return len(l.executorPods()) == 0 })
}

// laptopOnNode has the driver and the launcher outside the cluster, where they cannot dial its pods.
func laptopOnNode(t *testing.T, l *lab) {
	port := freePort(t, "127.0.0.1")
	awaitSaid(t, l.Start("driver", "--listen", "127.0.0.1:"+port, "--http", "off"), "driver listening")
	l.Write("pod.yaml", "spec: {terminationGracePeriodSeconds: 3, containers: [{"+smallPod+"}]}")
	launch := func(image string) *harness.Process {
		return l.Start("launch", "kubernetes", "--image", image, "--pod-template", "pod.yaml", "--max-workers", "2", "--idle-timeout", "20s", "--pod-driver", hostFromGuest+":"+port)
	}
	mistyped := launch(l.image + "0")
	job := strings.TrimSpace(l.Must("submit", "true", ":::", "a"))
	l.awaitLog(mistyped.Stderr, `cannot start: (ErrImagePull|ImagePullBackOff): .*muster:10.*creating no pod`)
	l.Must("cancel", job)
	stop(t, mistyped)

	launcher := launch(l.image)
	l.runWhileDeleting()
	l.await("the idle pods have left", func() bool { return len(l.executorPods()) == 0 })
	if stop(t, launcher); l.secrets() > 0 {
		t.Error("the launcher has left its Secret")
	}
	t.Log(mistyped.Stderr(), launcher.Stderr())
}
