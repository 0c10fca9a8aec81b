//go:build linux

package kubernetes_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

func credential(version string, status object) string {
	return toJSON(object{"apiVersion": "client.authentication.k8s.io/" + version, "kind": "ExecCredential", "status": status})
}

// kubeconfigs logs in by each means, from a list of two files, of which kubectl writes one.
func kubeconfigs(t *testing.T, s *site) {
	p := s.plane
	s.Write("users/tls.crt", string(p.certificate))
	s.Write("users/tls.key", string(p.key))
	s.Write("users/token", p.token+"\n")
	s.Write("users/token.json", credential("v1beta1", object{"token": p.token}))
	s.Write("users/certificate.json", credential("v1", object{"clientCertificateData": string(p.certificate), "clientKeyData": string(p.key)}))
	s.Write("users/plugin", "#!/bin/sh\nprintf %s \"$KUBERNETES_EXEC_INFO\" >>told\ncat \"users/$1$SUFFIX\"\n")
	users := map[string]string{
		"files":  "client-certificate: tls.crt, client-key: tls.key",
		"data":   fmt.Sprintf("client-certificate-data: %s, client-key-data: %s", toJSON(p.certificate), toJSON(p.key)),
		"token":  "tokenFile: token",
		"eks":    "exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: ./plugin, args: [token], env: [{name: SUFFIX, value: .json}]}",
		"gke":    "exec: {apiVersion: client.authentication.k8s.io/v1, command: ./plugin, args: [certificate.json], provideClusterInfo: true, interactiveMode: Never}",
		"as":     "tokenFile: token, as: nobody, as-groups: [visitors]",
		"absent": "exec: {apiVersion: client.authentication.k8s.io/v1, command: no-such-plugin, installHint: Ask for it., interactiveMode: Never}",
	}
	var userList, contextList string
	for name, user := range users {
		userList += fmt.Sprintf("- name: %s\n  user: {%s}\n", name, user)
		contextList += fmt.Sprintf("- name: %s\n  context: {cluster: test, user: %[1]s, namespace: %s}\n", name, s.name)
	}
	s.Write("users/config", "current-context: absent\nusers:\n"+userList+"contexts:\n"+contextList)
	run(s.Shell, "kubectl", "config", "--kubeconfig=first", "set-cluster", "test", "--server", p.server, "--tls-server-name=kubernetes", "--certificate-authority=users/tls.crt", "--embed-certs")
	s.Env = append(s.Env, "KUBECONFIG=first:missing::users/config")
	for _, context := range []string{"files", "data", "token", "eks", "gke"} {
		launcher := s.launch("--context", context)
		if stop(t, launcher); strings.Contains(launcher.Stderr(), "warning") || !strings.Contains(launcher.Stderr(), s.name) {
			t.Errorf("with the context %s: %s", context, launcher.Stderr())
		}
	}
	if told := s.Read("told"); strings.Count(told, "ExecCredential") != 2 || strings.Count(told, p.server) != 1 {
		t.Errorf("each plugin should run once, and one be told the server; they were told %s", told)
	}
	awaitSaid(t, s.launch("--context", "as"), `User "nobody" cannot create`)
	if result := s.Run(s.launchArgs()...); result.Exit != 255 || !strings.Contains(result.Stderr, "no-such-plugin: it is not installed. Ask for it.") {
		t.Errorf("with a plugin that is missing: %+v", result)
	}
	s.Env = slices.DeleteFunc(slices.Clone(s.Env), func(entry string) bool { return strings.HasPrefix(entry, "KUBECONFIG=") })
	s.Script("mkdir ~/.kube && cp kubeconfig ~/.kube/config")
	stop(t, s.launch())
}

// expiringCredentials has a plugin give a token that has expired by its own word, and then one that the server revokes.
func expiringCredentials(t *testing.T, s *site) {
	s.call(http.MethodPost, "serviceaccounts", `{"metadata": {"name": "temporary"}}`, nil)
	s.Write("plugin", "#!/bin/sh\necho >>runs\ncat answer\n")
	s.Write("answer", credential("v1", object{"token": s.plane.token, "expirationTimestamp": "2020-01-01T00:00:00Z"}))
	s.Write("kubeconfig", s.plane.kubeconfig(s.plane.server, s.name, object{"exec": object{"apiVersion": "client.authentication.k8s.io/v1", "command": "./plugin"}}))
	launcher := s.launch()
	harness.Eventually(t, "the plugin is asked again", func() bool { return len(s.Read("runs")) > 1 })
	s.Write("next", credential("v1", object{"token": s.tokenOf("temporary")}))
	s.Script("mv next answer")
	job := s.submitHeld(1)
	awaitSaid(t, launcher, `serviceaccount:.*:temporary" cannot`)
	s.Write("answer", credential("v1", object{"token": s.plane.token}))
	s.call(http.MethodDelete, "serviceaccounts/temporary", nil, nil)
	s.release(job)
}
