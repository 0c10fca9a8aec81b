//go:build linux

package kubernetes_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

// namespace is one test's part of a control plane, with the shell of a user whose kubeconfig names it.
type namespace struct {
	*harness.Shell
	plane *plane
	name  string
}

type pod struct {
	Metadata struct {
		Name, UID                  string
		DeletionGracePeriodSeconds *int
	}
	Spec struct {
		NodeName   string
		Containers []struct {
			Name, Image   string
			Command, Args []string
			VolumeMounts  []struct{ Name, MountPath string }
		}
		Volumes []struct {
			Name   string
			Secret *struct{ SecretName string }
		}
	}
	Status struct{ Phase string }
}

// newNamespace makes a namespace whose pods go only to a node of the same name, if the server has PodNodeSelector.
func (p *plane) newNamespace(t *testing.T) *namespace {
	t.Helper()
	n := &namespace{Shell: harness.NewShell(t), plane: p, name: "test-" + strings.ToLower(rand.Text()[:8])}
	annotations := object{"scheduler.alpha.kubernetes.io/node-selector": "test=" + n.name}
	must(t, p.try(http.MethodPost, "/api/v1/namespaces", object{"metadata": object{"name": n.name, "annotations": annotations}}, nil))
	harness.Eventually(t, "the namespace has its service account", func() bool { return n.has("serviceaccounts/default") })
	n.Write("kubeconfig", p.kubeconfig(p.server, n.name, object{"token": p.token}))
	n.Env = append(n.Env, "KUBECONFIG="+n.Path("kubeconfig"))
	return n
}

// restrict makes the namespace refuse pods that do not meet the strictest Pod Security Standard.
func (n *namespace) restrict() {
	n.T.Helper()
	n.call(http.MethodPatch, "", `{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`, nil)
}

func (n *namespace) path(resource string) string {
	if strings.HasPrefix(resource, "role") {
		return "/apis/rbac.authorization.k8s.io/v1/namespaces/" + n.name + "/" + resource
	}
	return strings.TrimSuffix("/api/v1/namespaces/"+n.name+"/"+resource, "/")
}

func (n *namespace) call(method, resource string, body, reply any) {
	n.T.Helper()
	must(n.T, n.plane.try(method, n.path(resource), body, reply))
}

func (n *namespace) has(resource string) bool {
	return n.plane.try(http.MethodGet, n.path(resource), nil, nil) == nil
}

// executorPods lists the pods that launchers have made.
func (n *namespace) executorPods() []pod {
	n.T.Helper()
	var list struct{ Items []pod }
	n.call(http.MethodGet, "pods?labelSelector=muster/launcher", nil, &list)
	return list.Items
}

func (n *namespace) awaitPods(count int) (pods []pod) {
	n.T.Helper()
	harness.Eventually(n.T, fmt.Sprint("there are ", count, " pods"), func() bool {
		pods = n.executorPods()
		return len(pods) == count
	})
	return pods
}

func (n *namespace) secrets() int {
	n.T.Helper()
	var list struct{ Items []json.RawMessage }
	n.call(http.MethodGet, "secrets", nil, &list)
	return len(list.Items)
}

// tokenOf returns a token of a service account.
func (n *namespace) tokenOf(account string) string {
	n.T.Helper()
	var reply struct{ Status struct{ Token string } }
	n.call(http.MethodPost, "serviceaccounts/"+account+"/token", `{"spec": {}}`, &reply)
	return reply.Status.Token
}

// run runs helm, kubectl or crane to its end, and returns what it printed.
func run(s *harness.Shell, name string, args ...string) string {
	s.T.Helper()
	result := daemon(s, name, args...).Wait()
	if result.Exit != 0 {
		s.T.Fatalf("%s %s: %+v", name, strings.Join(args, " "), result)
	}
	return strings.TrimSpace(result.Stdout)
}

func chart() string { return filepath.Join(harness.Root(), ".packaging", "chart") }

// awaitSaid waits until a process's stderr matches a regular expression.
func awaitSaid(t testing.TB, p *harness.Process, pattern string) {
	t.Helper()
	wanted := regexp.MustCompile(pattern)
	harness.Eventually(t, "it says "+pattern, func() bool {
		ended := p.Ended()
		said := wanted.MatchString(p.Stderr())
		if ended && !said {
			t.Fatalf("it ended without saying %q:\n%s", pattern, p.Stderr())
		}
		return said
	})
}
