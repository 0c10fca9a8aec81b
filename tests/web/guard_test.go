package web

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestEverythingButHealthNeedsTheToken(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "--http-name", "dashboard.test")
	s := siteOf(t, c.Driver)
	expect := func(status int, method, path string, headers ...string) reply {
		t.Helper()
		r := s.request(method, path, headers...)
		if r.status != status {
			t.Errorf("%s %s with %q: %d %s, want %d", method, path, headers, r.status, r.body, status)
		}
		return r
	}
	login := expect(http.StatusSeeOther, "GET", "/?token="+s.token)
	cookie := login.header.Get("Set-Cookie")
	mustContain(t, cookie, "HttpOnly", "SameSite=Lax")
	cookie, _, _ = strings.Cut(cookie, ";")

	for _, path := range []string{"/", "/js/main.js", "/metrics", "/api/v1/jobs", "/api/v1/executors", "/api/v1/pools"} {
		expect(http.StatusUnauthorized, "GET", path)
		expect(http.StatusUnauthorized, "GET", path+"?token=wrong")
		expect(http.StatusUnauthorized, "GET", path, s.bearer()+"0")
		expect(http.StatusUnauthorized, "GET", path, "Cookie: "+cookie+"0")
		expect(http.StatusForbidden, "GET", path, s.bearer(), "Host: other.test")
		expect(http.StatusMethodNotAllowed, "POST", path, s.bearer())
		expect(http.StatusOK, "GET", path, s.bearer(), "Host: Dashboard.test:443")
		r := expect(http.StatusOK, "GET", path, "Cookie: "+cookie, "Host: localhost:9000")
		mustContain(t, r.header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	}
	expect(http.StatusUnauthorized, "GET", "/healthz/../metrics")
	expect(http.StatusOK, "GET", "/healthz")
}

func TestTheTokenBelongsToTheSecretAndDriversStartSideBySide(t *testing.T) {
	t.Parallel()
	one, other := harness.StartCluster(t), harness.StartCluster(t)
	first, second := siteOf(t, one.Driver), siteOf(t, other.Driver)
	if first.root == second.root || !strings.HasPrefix(second.root, "http://127.0.0.1:") {
		t.Errorf("the drivers serve %s and %s", first.root, second.root)
	}
	if r := second.request("GET", "/metrics", first.bearer()); r.status != http.StatusUnauthorized {
		t.Errorf("another cluster's token gets %d", r.status)
	}
	one.Driver.Kill()
	one.StartDriver()
	if again := siteOf(t, one.Driver); again.token != first.token {
		t.Error("the token changed with a restart")
	}
}

func TestThePageCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "--http", "off")
	c.Driver.Signal(syscall.SIGTERM)
	if result := c.Driver.Wait(); result.Exit != 0 || strings.Contains(result.Stderr, "web page") {
		t.Errorf("%+v", result)
	}
}

func TestAnAddressThatCannotBeServedIsRefusedInOneLine(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "--http", "127.0.0.1:0")
	taken := strings.TrimPrefix(siteOf(t, c.Driver).root, "http://")
	alone := harness.NewShell(t)
	for flags, want := range map[string]string{
		"--http :0":                            "--http-insecure",
		"--http 8080":                          "HOST:PORT",
		"--http " + taken:                      "choose another address",
		"--http 127.0.0.1:0 --http-cert c.pem": "give both",
		"--http 127.0.0.1:0 --http-cert c.pem --http-key k.pem": "c.pem",
	} {
		for _, line := range []string{"driver --listen 127.0.0.1:0 " + flags, "run " + flags + " true ::: x"} {
			if r := alone.Run(strings.Fields(line)...); r.Exit != 255 || !strings.Contains(r.Stderr, want) || strings.Count(r.Stderr, "\n") != 1 {
				t.Errorf("muster %s: %+v", line, r)
			}
		}
	}
	mustContain(t, c.Run("run", "--http", "127.0.0.1:0", "true", ":::", "x").Stderr, "open the link that `muster driver` printed")
}

func TestACertificateServesHTTPS(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // for its certificate, which is valid for 127.0.0.1
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	check(t, err)
	shell := harness.NewShell(t)
	shell.Write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
	shell.Write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	s := siteOf(t, shell.StartCluster(t.TempDir(), "--http", "127.0.0.1:0", "--http-cert", "cert.pem", "--http-key", "key.pem").Driver)
	s.client.Transport = donor.Client().Transport
	mustContain(t, s.root, "https://")
	mustContain(t, s.request("GET", "/?token="+s.token).header.Get("Set-Cookie"), "Secure")
	if r := s.request("GET", "/api/v1/jobs", s.bearer(), "Host: "+donor.Certificate().DNSNames[0]); r.body != "[]\n" {
		t.Errorf("under the certificate's name: %d %s", r.status, r.body)
	}
}
