//go:build linux

// Package kubernetes_test runs the launcher and the chart against a real control plane on loopback.
//
// Most tests use a stand-in for the node, which runs each pod as a plain process. With -kubelet, the image is built
// and a real node runs it in a virtual machine. No test sees the user's kubeconfig.
package kubernetes_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/tests/harness"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them run at once than there are cores.
	_ = flag.Set("test.parallel", "16")
	harness.Main(m)
}

type object = map[string]any

// plane is etcd, an API server, a controller manager and a scheduler.
type plane struct {
	*harness.Shell
	server, token string
	// certificate is self-signed. It is the server's, the authority for clients, and an administrator's.
	certificate, key []byte
	http             *http.Client
}

// tool is the path of a program that .ci/run takes from conda-forge.
func tool(t testing.TB, name string) string {
	t.Helper()
	return harness.Fixture(t, filepath.Join("kubernetes", "bin", name))
}

// daemon starts a tool that cannot outlive the test binary.
func daemon(s *harness.Shell, name string, args ...string) *harness.Process {
	s.T.Helper()
	command := s.Program(tool(s.T, name), args...)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return s.Spawn(command)
}

func freePort(t testing.TB, host string) string {
	t.Helper()
	listener, err := net.Listen("tcp", host+":0")
	must(t, err)
	defer listener.Close()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

// startPlane starts a control plane on a loopback address, and writes an administrator's kubeconfig for its shell.
func startPlane(t *testing.T, host, controllers string, serverArgs ...string) *plane {
	t.Helper()
	p := &plane{Shell: harness.NewShell(t), token: rand.Text()}
	p.certificate, p.key = selfSigned(t, host)
	p.Write("tls.crt", string(p.certificate))
	p.Write("tls.key", string(p.key))
	p.Write("tokens.csv", p.token+",admin,admin,system:masters\n")
	etcd, port := "http://"+host+":"+freePort(t, host), freePort(t, host)
	daemon(p.Shell, "etcd", "--data-dir=etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls=http://"+host+":0")
	server := daemon(p.Shell, "kube-apiserver", append([]string{
		"--etcd-servers=" + etcd, "--bind-address=" + host, "--secure-port=" + port, "--service-cluster-ip-range=10.96.0.0/24",
		"--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key", "--client-ca-file=tls.crt", "--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file=tls.key", "--service-account-signing-key-file=tls.key",
	}, serverArgs...)...)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(p.certificate)
	p.server, p.http = "https://"+host+":"+port, &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
	harness.Eventually(t, "the API server is ready", func() bool {
		if server.Ended() {
			t.Fatal("the API server has ended")
		}
		return p.try(http.MethodGet, "/readyz", nil, nil) == nil
	})
	p.Write("kubeconfig", p.kubeconfig(p.server, "default", object{"token": p.token}))
	p.Env = append(p.Env, "KUBECONFIG="+p.Path("kubeconfig"))
	daemon(p.Shell, "kube-scheduler", "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0")
	daemon(p.Shell, "kube-controller-manager", "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0", "--controllers="+controllers,
		"--root-ca-file=tls.crt", "--flex-volume-plugin-dir=flex", "--controller-start-interval=0", "--kube-api-qps=200")
	return p
}

func selfSigned(t *testing.T, host string) (certificate, key []byte) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		DNSNames: []string{"kubernetes"}, IPAddresses: []net.IP{net.ParseIP(host), net.ParseIP(hostFromGuest), net.ParseIP("10.96.0.1")},
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	must(t, err)
	encoded, err := x509.MarshalECPrivateKey(private)
	must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded})
}

func (p *plane) kubeconfig(server, namespace string, user object) string {
	return toJSON(object{
		"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": []object{{"name": "test", "cluster": object{"server": server, "certificate-authority-data": p.certificate}}},
		"users":    []object{{"name": "test", "user": user}},
		"contexts": []object{{"name": "test", "context": object{"cluster": "test", "user": "test", "namespace": namespace}}},
	})
}

// try calls the API server as its administrator. The body is JSON text, or a value.
func (p *plane) try(method, path string, body, reply any) error {
	text, isText := body.(string)
	if !isText && body != nil {
		text = toJSON(body)
	}
	request, err := http.NewRequest(method, p.server+path, strings.NewReader(text))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + p.token}, "Content-Type": {"application/json"}}
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := p.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s %s", method, path, response.Status, bytes.TrimSpace(answer))
	} else if reply == nil {
		return nil
	}
	return json.Unmarshal(answer, reply)
}

func toJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
