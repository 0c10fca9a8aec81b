package web

import (
	"fmt"
	"math"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/actors/driver/internal/stats"
	"github.com/muster/muster/messages"
)

func TestOnlyLoopbackIsServedWithoutACertificateOrConsent(t *testing.T) {
	for _, c := range []struct {
		Endpoint
		refusal string
	}{
		{Endpoint{}, ""},
		{Endpoint{Listen: "127.9.9.9:80"}, ""},
		{Endpoint{Listen: "[::1]:80"}, ""},
		{Endpoint{Listen: ":80"}, "--http-insecure"},
		{Endpoint{Listen: "0.0.0.0:80"}, "--http-insecure"},
		{Endpoint{Listen: "[::]:80"}, "--http-insecure"},
		{Endpoint{Listen: ":80", Insecure: true}, ""},
		{Endpoint{Listen: ":80", CertFile: "cert.pem"}, ""},
		{Endpoint{Listen: "8080"}, "HOST:PORT"},
	} {
		if _, err := c.address(); (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: %v", c.Endpoint, err)
		}
	}
}

func TestHistoryKeepsADayAndThinsItOut(t *testing.T) {
	var h history
	now := time.Now()
	for i := range keptSamples + 1000 {
		h.add(now.Add(time.Duration(i)*time.Second), stats.Pulse{Cores: 8, CoresUsed: 2 + 2*(i%2), Ended: stats.Ended{Succeeded: uint64(5 * i)}})
	}
	o := h.overview(48*time.Hour, nil)
	if len(h.samples) != keptSamples || len(o.Points) > maxPoints || math.Abs(o.Step*float64(len(o.Points))-86400) > o.Step {
		t.Fatalf("%d samples give %d points, %v s apart", len(h.samples), len(o.Points), o.Step)
	}
	if want := (point{Cores: 8, CoresUsed: 3, Succeeded: 5}); o.Points[0] != want || o.Rate != 5 {
		t.Errorf("first point %+v, rate %v", o.Points[0], o.Rate)
	}
}

func TestWavesOfLongTasksHaveASteadyRate(t *testing.T) {
	var h history
	now := time.Now()
	for second := range 100 {
		waves := second / 25
		h.add(now.Add(time.Duration(second)*time.Second), stats.Pulse{Ended: stats.Ended{Succeeded: uint64(8 * waves), SucceededSeconds: float64(8 * 25 * waves)}})
		if waves == 0 {
			continue
		}
		o := h.overview(20*time.Second, map[int]float64{second % 25: 0.32})
		for _, p := range o.Points {
			if math.Abs(float64(p.Succeeded)-0.32) > 0.001 || math.Abs(float64(o.Rate)-0.32) > 0.001 {
				t.Fatalf("after %d s the rate is %v, and the chart has %v", second, o.Rate, o.Points)
			}
		}
	}
}

func TestABurstOfTasksCutsTheReadingBudgetAtOnce(t *testing.T) {
	var h history
	var b budget
	now := time.Now()
	h.add(now, stats.Pulse{})
	b.earn(now, h.busy(now, stats.Pulse{Ended: stats.Ended{Succeeded: 5}}))
	calm := b.credit
	now = now.Add(200 * time.Millisecond)
	b.earn(now, h.busy(now, stats.Pulse{Ended: stats.Ended{Succeeded: 50_000}}))
	if calm < burst/2 || b.credit > burst/50 {
		t.Errorf("the credit is %v when calm and %v when busy", calm, b.credit)
	}
}

func TestFleetIsSummedWholeAndListedByPage(t *testing.T) {
	page := func(parameters string) *fleet {
		all := make([]messages.ExecutorStatus, 1000)
		for i := range all {
			all[i] = messages.ExecutorStatus{Host: fmt.Sprintf("h%03d", i), Rack: fmt.Sprint("r", i%10), State: "active", CPUs: 4, CPUsUsed: 1, Speed: 1}
		}
		all[500].State, all[601].Failed, all[702].Speed = stats.StateLost, 9, 0.2
		values, _ := url.ParseQuery(parameters)
		return pageOfFleet(all, &query{Values: values})
	}
	if f := page(""); len(f.Executors) != executorsPerPage || f.States["active"] != 999 || f.Racks[0] != (rack{"r0", 100, 1, 396, 99}) {
		t.Errorf("%d executors, states %v, first rack %+v", len(f.Executors), f.States, f.Racks[0])
	}
	for parameters, want := range map[string]string{
		"offset=100": "h001 of 1000", "rack=r3": "h003 of 100", "match=H99": "h990 of 10", "state=lost": "h500 of 1",
		"order=failures": "h601 of 1000", "order=slowness": "h702 of 1000",
	} {
		if f := page(parameters); fmt.Sprintf("%s of %d", f.Executors[0].Host, f.Total) != want {
			t.Errorf("%s: %s of %d, want %s", parameters, f.Executors[0].Host, f.Total, want)
		}
	}
}
