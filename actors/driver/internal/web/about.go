package web

import (
	"cmp"
	"net/http"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/service"
	"github.com/muster/muster/messages"
)

// about is what every page needs to know of the driver that serves it.
type about struct {
	Now     time.Time               `json:"now"`
	Drivers []messages.DriverStatus `json:"drivers"`
	Local   bool                    `json:"local"`
	// Join is the command that adds an executor.
	Join string `json:"join,omitempty"`
	// Busy asks pages to refresh less often.
	Busy bool `json:"busy"`
}

// about goes through the actor, so that an answer shows the whole driver to be alive.
func (s *Server) about(r *http.Request) (about, error) {
	pulse, err := service.Ask(r.Context(), s.Service, (*control.Control).Pulse)
	a := about{Now: time.Now(), Drivers: list(s.Drivers()), Local: s.Local, Join: s.Join}
	a.Busy = s.history.busy(a.Now, pulse)
	return a, err
}

type usageReport struct {
	Rows     []messages.UsageRow `json:"rows"`
	Warnings []string            `json:"warnings"`
}

func (s *Server) usage(r *http.Request) (usageReport, error) {
	q := queryOf(r)
	request := &messages.UsageRequest{By: cmp.Or(q.Get("by"), "user")}
	if reach := q.seconds("seconds"); reach > 0 {
		request.Since = new(time.Now().Add(-reach))
	}
	if q.err != nil {
		return usageReport{}, q.err
	}
	report, err := s.Service.UsageReport(r.Context(), request)
	if err != nil {
		return usageReport{}, err
	}
	return usageReport{list(report.Rows), list(report.Warnings)}, nil
}
