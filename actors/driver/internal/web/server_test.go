package web

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/actors/driver/internal/service"
	"github.com/muster/muster/actors/internal/preauth"
)

const (
	// patience is shorter than the server's own timeouts, so that those cannot make a test pass.
	patience  = 8 * time.Second
	withToken = "GET / HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer right\r\n\r\n"
	// unsentBody has no token, and announces a body that never comes.
	unsentBody = "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// port is a server that answers a request with the token by "first", and "last" once finish is closed.
type port struct {
	*testing.T
	address string
	secure  bool
	finish  chan struct{}
}

func withAndWithoutTLS(t *testing.T, limits preauth.Limits, test func(port)) {
	for name, secure := range map[string]bool{"http": false, "https": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := port{T: t, secure: secure, finish: make(chan struct{})}
			cfg := Config{Endpoint: Endpoint{Listen: "127.0.0.1:0"}, Token: "right", Service: service.New(service.Config{Tell: func(any) {}})}
			if secure {
				cfg.CertFile = writeCertificateAndKey(t)
				cfg.KeyFile = cfg.CertFile
			}
			s := &Server{Config: cfg}
			check(t, s.serve(limits, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.WriteString(w, "first ")
				w.(http.Flusher).Flush()
				select {
				case <-p.finish:
					_, _ = io.WriteString(w, "last")
				case <-r.Context().Done():
				}
			})))
			t.Cleanup(s.Close)
			link, err := url.Parse(s.Link())
			check(t, err)
			p.address = link.Host
			test(p)
		})
	}
}

func writeCertificateAndKey(t *testing.T) (path string) {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	certificate, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), public, private)
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	path = filepath.Join(t.TempDir(), "both.pem")
	check(t, os.WriteFile(path, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	return path
}

// send opens a connection and writes to it. With no text it does not even begin TLS.
func (p port) send(text string) net.Conn {
	conn, err := net.Dial("tcp", p.address)
	check(p.T, err)
	p.Cleanup(func() { _ = conn.Close() })
	check(p.T, conn.SetDeadline(time.Now().Add(patience)))
	if text == "" {
		return conn
	}
	client := conn
	if p.secure {
		client = tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	}
	_, err = io.WriteString(client, text)
	check(p.T, err)
	return client
}

// download starts a request with the token. The function that it returns reads the rest of the answer.
func (p port) download() (conn net.Conn, finish func()) {
	conn = p.send(withToken)
	answer, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // the connection is closed
	check(p.T, err)
	return conn, func() {
		close(p.finish)
		if body, err := io.ReadAll(answer.Body); err != nil || string(body) != "first last" {
			p.Fatalf("the download gave %q and %v", body, err)
		}
	}
}

// closedByServer reads a connection to its end, and reports whether that came in time.
func closedByServer(conn net.Conn) bool {
	_, err := io.Copy(io.Discard, conn)
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

func TestOnlyARequestWithTheTokenMayTakeItsTime(t *testing.T) {
	withAndWithoutTLS(t, preauth.Limits{Conns: 100, Timeout: 500 * time.Millisecond}, func(p port) {
		trusted, finish := p.download()
		conns := map[string]net.Conn{}
		for name, text := range map[string]string{
			"idle":             "",
			"half a header":    "GET / HTTP/1.1\r\nHo",
			"an unsent body":   unsentBody,
			"a wrong token":    strings.Replace(withToken, "right", "wrong", 1),
			"an unknown host":  strings.Replace(withToken, "localhost", "elsewhere.invalid", 1),
			"a health check":   "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
			"beside the guard": "OPTIONS * HTTP/1.1\r\nHost: localhost\r\n\r\n", // net/http answers this itself
		} {
			conns[name] = p.send(text)
		}
		for name, conn := range conns {
			if !closedByServer(conn) {
				p.Errorf("%s: the connection stayed open", name)
			}
		}
		finish()
		_, err := io.WriteString(trusted, unsentBody)
		check(p.T, err)
		if !closedByServer(trusted) {
			p.Error("an earlier request's token covered one with none")
		}
	})
}

func TestABrowserGetsInPastConnectionsWithNoToken(t *testing.T) {
	const room = 4
	withAndWithoutTLS(t, preauth.Limits{Conns: room, Timeout: time.Hour}, func(p port) {
		var open atomic.Int64
		crowd := func() {
			for i := range 30 {
				conn := p.send([]string{"", "GET / HT", unsentBody}[i%3])
				open.Add(1)
				go func() {
					if closedByServer(conn) {
						open.Add(-1)
					}
				}()
			}
			for deadline := time.Now().Add(patience); open.Load() > room; time.Sleep(time.Millisecond) {
				if time.Now().After(deadline) {
					p.Fatalf("%d connections stay open", open.Load())
				}
			}
		}
		crowd()
		_, finish := p.download()
		crowd()
		finish()
	})
}
