// Package web serves a driver's page, its read-only JSON routes and its metrics.
package web

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/driver/internal/service"
	"github.com/muster/muster/actors/driver/internal/web/joblist"
	"github.com/muster/muster/actors/internal/preauth"
	"github.com/muster/muster/messages"
)

// DefaultAddress is where the page is served unless that port is taken.
const DefaultAddress = "127.0.0.1:7080"

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	// tokenTimeout is how long a connection has to send a request with the token. There is no limit
	// on a whole request or answer, which would cut a long download.
	tokenTimeout = 10 * time.Second
)

//go:embed static
var static embed.FS

// Endpoint says where and how to serve.
type Endpoint struct {
	Listen            string
	CertFile, KeyFile string
	Insecure          bool
	Names             []string
}

// Config is what a Server needs.
type Config struct {
	Endpoint
	Token   string
	Service *service.Service
	// Drivers lists the leader and its standbys.
	Drivers func() []messages.DriverStatus
	// Local says that the store forgets attempts, so that they must be read as they come.
	Local bool
	// Join is the command that adds an executor.
	Join string
	Log  zerolog.Logger
}

// Server is a running web server.
type Server struct {
	Config
	link     string
	http     *http.Server
	history  history
	digests  digests
	jobIndex joblist.Index
	farewell farewell
	stop     context.CancelFunc
	workers  sync.WaitGroup
}

// Start listens and serves.
func Start(cfg Config) (*Server, error) {
	most := 256
	if cfg.Local {
		most = 16 // this process also runs the tasks, which take all but a few dozen descriptors
	}
	s := &Server{Config: cfg, jobIndex: joblist.Index{Store: cfg.Service.Store}}
	if cfg.Local {
		s.farewell = newFarewell()
	}
	if err := s.serve(preauth.Limits{Conns: preauth.DescriptorShare(16, most), Timeout: tokenTimeout}, s.routes()); err != nil {
		return nil, err
	}
	return s, nil
}

// serve listens, and passes the requests that the guard lets through to routes.
func (s *Server) serve(limits preauth.Limits, routes http.Handler) error {
	g := &guard{token: s.Token, names: s.Names}
	secure, err := s.tlsConfig()
	if err != nil {
		return err
	}
	listener, err := s.listen()
	if err != nil {
		return err
	}
	listener = preauth.Listen(listener, limits)
	host, port := s.hostName(), strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	scheme := "http"
	if secure != nil {
		scheme, listener, g.certificate = "https", tls.NewListener(listener, secure), secure.Certificates[0].Leaf
	}
	g.names, g.cookie, g.next = append([]string{host}, g.names...), "muster-"+port, routes
	s.link = scheme + "://" + net.JoinHostPort(linkHost(host, g.certificate), port) + "/?token=" + s.Token

	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	s.http = &http.Server{
		Handler: g, ConnContext: withConn, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
		ErrorLog: log.New(debugWriter{s.Log}, "", 0),
	}
	s.workers.Go(func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.Log.Error().Err(err).Msg("the web page is no longer served")
		}
	})
	s.workers.Go(func() { s.sample(ctx) })
	return nil
}

// Link opens the page. It holds the token.
func (s *Server) Link() string { return s.link }

// Close stops serving.
func (s *Server) Close() {
	if s.Local {
		s.farewell.say()
	}
	s.stop()
	_ = s.http.Close() // nothing is lost with a listener
	s.workers.Wait()
}

// debugWriter takes net/http's complaints, which anyone who reaches the port can cause.
type debugWriter struct{ log zerolog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug().Bytes("http", line).Send()
	return len(line), nil
}

// Check finds the mistakes in an endpoint that show without listening on it.
func Check(e Endpoint) error {
	_, tlsErr := e.tlsConfig()
	_, err := e.address()
	return cmp.Or(tlsErr, err)
}

func (e *Endpoint) tlsConfig() (*tls.Config, error) {
	if e.CertFile == "" && e.KeyFile == "" {
		return nil, nil
	}
	if e.CertFile == "" || e.KeyFile == "" {
		return nil, errors.New("--http-cert and --http-key go together; give both")
	}
	certificate, err := tls.LoadX509KeyPair(e.CertFile, e.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("cannot use --http-cert and --http-key: %w; give a certificate and its key as PEM files", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}, nil
}

// address resolves where to listen, and refuses to expose the token to a network by accident.
func (e *Endpoint) address() (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", cmp.Or(e.Listen, DefaultAddress))
	if err != nil {
		return nil, fmt.Errorf("cannot serve the web page on %q: %w; give --http a HOST:PORT such as %s", e.Listen, err, DefaultAddress)
	}
	if !address.IP.IsLoopback() && e.CertFile == "" && !e.Insecure {
		return nil, fmt.Errorf("--http %s would send the token and all output over the network unencrypted; "+
			"use 127.0.0.1:%d, or add --http-cert and --http-key, or --http-insecure", e.Listen, address.Port)
	}
	return address, nil
}

func (e *Endpoint) listen() (net.Listener, error) {
	address, err := e.address()
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", address)
	if e.Listen == "" && errors.Is(err, syscall.EADDRINUSE) {
		listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: address.IP})
	}
	if err != nil {
		return nil, fmt.Errorf("cannot serve the web page: %w; choose another address with --http", err)
	}
	return listener, nil
}

// hostName is the host that was asked for, or this machine's name for a wildcard.
func (e *Endpoint) hostName() string {
	host, _, _ := net.SplitHostPort(cmp.Or(e.Listen, DefaultAddress))
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host, _ = os.Hostname()
	}
	return cmp.Or(host, "localhost")
}

// linkHost prefers a name that a browser will accept the certificate for.
func linkHost(host string, certificate *x509.Certificate) string {
	if certificate != nil && certificate.VerifyHostname(host) != nil {
		for _, name := range certificate.DNSNames {
			if name != "" && name[0] != '*' {
				return name
			}
		}
	}
	return host
}

func pageFiles() http.Handler {
	files, _ := fs.Sub(static, "static") // the name is valid
	return http.FileServerFS(files)
}
