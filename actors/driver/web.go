package driver

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/muster/muster/actors/driver/internal/web"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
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
func (d *Driver) ServeLocal(h HTTP) error { return d.serve(h, rand.Text(), true) }

func (d *Driver) serveCluster() error {
	secret, err := node.LoadSecret(d.config.SecretFile)
	if err != nil {
		return err
	}
	return d.serve(d.config.HTTP, secret.Token("web"), false)
}

func (d *Driver) serve(h HTTP, token string, local bool) (err error) {
	if h.Listen != HTTPOff {
		d.web, err = web.Start(web.Config{
			Endpoint: web.Endpoint(h), Token: token, Service: d.service, Source: backend{d.world}, Local: local, Log: d.config.Log,
		})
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

func (b backend) Pulse(ctx context.Context) (web.Pulse, error) {
	return ask(ctx, b.world, (*DriverActor).pulse)
}

func (b backend) Totals(ctx context.Context) (web.Totals, error) {
	return ask(ctx, b.world, func(d *DriverActor) web.Totals { return d.tally.totals() })
}

func (b backend) Lost(ctx context.Context) ([]messages.ExecutorStatus, error) {
	return ask(ctx, b.world, func(d *DriverActor) []messages.ExecutorStatus {
		// One that was only cut off comes back under the same id.
		return slices.DeleteFunc(slices.Clone(d.tally.lost), func(e messages.ExecutorStatus) bool { return d.fleet.ByID(e.ID) != nil })
	})
}

func (d *DriverActor) pulse() (p web.Pulse) {
	for e := range d.fleet.All() {
		if status, known := d.scheduler.ExecutorStatus(e.Handle); known {
			p.Executors++
			p.Cores += int(e.Spec.CPUs)
			p.CoresUsed += int(e.Spec.CPUs) - status.FreeCores
		}
	}
	for _, ended := range d.tally.pools {
		p.Succeeded, p.Failed = p.Succeeded+ended.Succeeded, p.Failed+ended.Failed
	}
	for _, job := range d.byRun {
		if status, _ := d.scheduler.Status(job.Set); status.Running+status.Succeeded+status.Failed > 0 {
			p.Jobs = append(p.Jobs, web.Progress{ID: job.ID, Ended: job.Succeeded + job.Failed, Tasks: job.Total})
		}
	}
	return p
}
