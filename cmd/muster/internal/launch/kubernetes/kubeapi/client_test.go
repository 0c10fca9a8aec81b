package kubeapi

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func oneContext(cluster, user string) string {
	return fmt.Sprintf("current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\nclusters: [{name: k, cluster: {%s}}]\nusers: [{name: u, user: {%s}}]\n", cluster, user)
}

func trusting(server *httptest.Server, path string) string {
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return fmt.Sprintf("server: %q, certificate-authority-data: %s", server.URL+path, base64.StdEncoding.EncodeToString(authority))
}

func connect(t *testing.T, dir, cluster, user string) *Client {
	t.Helper()
	c, err := New(Options{Kubeconfig: write(t, filepath.Join(dir, "config"), oneContext(cluster, user))})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestFirstFileWins(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	t.Setenv("KUBECONFIG", write(t, first+"/config", "users: [{name: u, user: {tokenFile: t}}]")+":"+
		write(t, second+"/config", oneContext("server: s, certificate-authority: ca", "token: other")))
	got, err := findTarget(Options{})
	if err != nil || got.user.TokenFile != first+"/t" || got.user.Token != "" || got.cluster.AuthorityFile != second+"/ca" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestReplacedTokenIsRead(t *testing.T) {
	dir := t.TempDir()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token, _ := os.ReadFile(dir + "/token"); r.Header.Get("Authorization") != "Bearer "+string(token) {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprintf(w, "%q", r.URL.Path)
	}))
	defer server.Close()
	c := connect(t, dir, trusting(server, "/k8s/clusters/one"), "tokenFile: token")
	for _, token := range []string{"old", "new"} {
		write(t, dir+"/token", token)
		var path string
		if err := c.Call(t.Context(), http.MethodGet, "pods", nil, nil, &path); err != nil || path != "/k8s/clusters/one/api/v1/namespaces/default/pods" {
			t.Errorf("with the %s token: %q, %v", token, path, err)
		}
	}
}

func TestCredentialsGoOnlyToATrustedServer(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token was sent in the clear")
		}
	}))
	defer plain.Close()
	redirecting := httptest.NewTLSServer(http.RedirectHandler(plain.URL, http.StatusFound))
	defer redirecting.Close()
	for cluster, want := range map[string]string{
		fmt.Sprintf("server: %q", plain.URL):                                       "<nil>",
		fmt.Sprintf("server: %q", redirecting.URL):                                 "unknown authority",
		fmt.Sprintf("server: %q, insecure-skip-tls-verify: true", redirecting.URL): "answered 302",
		trusting(redirecting, ""):                                                  "answered 302",
	} {
		if err := connect(t, t.TempDir(), cluster, "token: t").Call(t.Context(), http.MethodGet, "pods", nil, nil, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.60s: got %v, want %s", cluster, err, want)
		}
	}
}

func TestBadKubeconfigs(t *testing.T) {
	const server = "server: 'https://127.0.0.1:1'"
	for text, want := range map[string]string{
		"users: [{name: u, user: {token: hunter2}":                                 "1:",
		"contexts: [{name: a}, {name: b}]":                                         "give --context one of: a, b",
		oneContext("", ""):                                                         `no server for the cluster "k"`,
		oneContext(server, "auth-provider: {name: oidc}"):                          "use an exec plugin",
		oneContext(server+", certificate-authority: none", ""):                     "no such file",
		oneContext(server, "client-key-data: aHVudGVyMg=="):                        "client certificate",
		oneContext(server, "exec: {command: 'false'}"):                             "plugin false: exit status 1",
		oneContext(server, "exec: {command: echo, args: [hunter2]}"):               "not an ExecCredential",
		oneContext(server, "exec: {command: echo, args: ['{}']}"):                  "neither a token nor",
		oneContext(server, "exec: {command: echo, args: ['{}'], apiVersion: new}"): `asks for "new"`,
	} {
		c, err := New(Options{Kubeconfig: write(t, t.TempDir()+"/config", text)})
		if err == nil {
			_, err = c.logIn(t.Context())
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzKubeconfig(f *testing.F) {
	f.Add(oneContext("server: s, extensions: [{name: x, extension: {a: 1}}]", "exec: {command: ./p, env: [{name: A, value: b}]}"))
	f.Add(`{"apiVersion": "v1", "status": {"token": "t", "expirationTimestamp": "2030-01-01T00:00:00Z"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := (&plugin{APIVersion: "v1"}).parse([]byte(text)); err == nil && c.token == "" && c.certificate == nil {
			t.Error("a plugin's answer with no credentials was accepted")
		}
		all := newCatalog()
		if all.add([]byte(text), "/") != nil {
			return
		}
		if chosen, err := all.choose(all.current); err == nil && chosen.cluster.Server == "" {
			t.Error("a context with no server was accepted")
		}
	})
}
