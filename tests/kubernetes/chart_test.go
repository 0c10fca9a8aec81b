//go:build linux

package kubernetes_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

// chartInstalls runs the chart's launcher here, with the arguments, the template and the rights that the chart gives it.
func chartInstalls(t *testing.T, s *site) {
	if result := daemon(s.Shell, "helm", "template", chart()).Wait(); result.Exit == 0 || !strings.Contains(result.Stderr, "--set image=") {
		t.Errorf("with no image: %+v", result)
	}
	s.restrict()
	// The stand-in runs only executors, so the launcher's pod is kept from it.
	s.Write("values.yaml", `{image: "muster:test", launcher: {nodeSelector: {none: such}},
  driver: {pools: "<allocations/>"}, executor: {resources: {limits: {cpu: 3}}, spec: {terminationGracePeriodSeconds: 1}}}`)
	run(s.Shell, "helm", "install", "lab", chart(), "--values", "values.yaml", "--set", "image=mistyped")
	harness.Eventually(t, "the driver's pod is admitted", func() bool { return s.has("pods/lab-muster-driver-0") })
	secret := func() string {
		var secret struct{ Data struct{ Secret []byte } }
		s.call(http.MethodGet, "secrets/lab-muster", nil, &secret)
		return string(secret.Data.Secret)
	}
	s.Write("secret", secret())
	if run(s.Shell, "helm", "upgrade", "lab", chart(), "--values", "values.yaml"); secret() != s.Read("secret") {
		t.Error("an upgrade has changed the secret")
	}
	var launchers struct{ Items []pod }
	harness.Eventually(t, "the pods have the mended image", func() bool {
		var driver pod
		_ = s.plane.try(http.MethodGet, s.path("pods/lab-muster-driver-0"), nil, &driver) // it is gone for a moment
		s.call(http.MethodGet, "pods?labelSelector=app.kubernetes.io/component=launcher", nil, &launchers)
		return len(launchers.Items) == 1 && strings.Count(fmt.Sprint(driver, launchers), "muster:test") == 2
	})
	var template struct{ Data map[string]string }
	s.call(http.MethodGet, "configmaps/lab-muster-launcher", nil, &template)
	s.Write("pod.json", template.Data["pod.json"])
	s.Write("account", s.plane.kubeconfig(s.plane.server, s.name, object{"token": s.tokenOf("lab-muster-launcher")}))
	for _, right := range []string{"list secrets", "get secrets/other", "create secrets", "create pods --subresource=exec", "patch pods", "list pods --namespace=default"} {
		if result := daemon(s.Shell, "kubectl", append([]string{"--kubeconfig=account", "auth", "can-i"}, strings.Fields(right)...)...).Wait(); result.Stdout != "no\n" {
			t.Errorf("may the launcher %s? %+v", right, result)
		}
	}

	s.Write("state/secret", s.Read("secret"))
	s.replaceDriver(s.Path("state"))
	launcher := s.Start(append(launchers.Items[0].Spec.Containers[0].Args,
		"--kubeconfig=account", "--driver", s.driver.Address, "--pod-driver", s.driver.Address, "--secret-file=secret", "--pod-template=pod.json")...)
	s.driver.AwaitRunning(s.submitHeld(6), 6)
	s.awaitPods(2)
	stop(t, launcher)
	run(s.Shell, "helm", "uninstall", "lab")
	s.awaitPods(0)
}
