package driver

import (
	"crypto/rand"
	"path/filepath"

	"github.com/muster/muster/actors/driver/internal/web"
	"github.com/muster/muster/actors/driver/internal/web/exact"
	"github.com/muster/muster/actors/node"
)

// HTTPOff, as HTTP.Listen, turns the web page off.
const HTTPOff = "off"

// HTTP says where the web page, the JSON routes and the metrics are served.
type HTTP struct {
	// Listen is HOST:PORT or HTTPOff. A driver's default is 127.0.0.1:7080, or a free port if that is taken.
	Listen string
	// CertFile and KeyFile hold a certificate and its key, as PEM, with which to serve HTTPS.
	CertFile, KeyFile string
	// Insecure allows plain HTTP beyond loopback.
	Insecure bool
	// Names are further host names under which browsers reach the page, such as a proxy's.
	Names []string
}

// ServeLocal serves the page of a local run, under a random token. It is for package client.
func (d *Driver) ServeLocal(h HTTP) error {
	return d.serve(h, web.Config{Token: rand.Text(), Local: true})
}

func (d *Driver) serveCluster() error {
	secret, err := node.LoadSecret(d.config.SecretFile)
	if err != nil {
		return err
	}
	secretFile, _ := filepath.Abs(d.SecretFile()) // the file was just read by this path
	join := "muster executor --driver " + exact.Quote(d.JoinAddress()) + " --secret-file " + exact.Quote(secretFile)
	return d.serve(d.config.HTTP, web.Config{Token: secret.Token("web"), Join: join})
}

func (d *Driver) serve(h HTTP, cfg web.Config) (err error) {
	if h.Listen != HTTPOff {
		cfg.Endpoint, cfg.Service, cfg.Drivers, cfg.Log = web.Endpoint(h), d.service, d.drivers.List, d.config.Log
		d.web, err = web.Start(cfg)
	}
	return err
}

// Link opens the web page, and holds the token that reads it. It is empty if there is no page.
func (d *Driver) Link() string {
	if d.web == nil {
		return ""
	}
	return d.web.Link()
}
