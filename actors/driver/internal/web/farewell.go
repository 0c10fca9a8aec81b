package web

import (
	"io"
	"net/http"
	"time"
)

// A local run's server ends with the run, so an open page would keep the last state that it happened
// to fetch. Each page therefore holds a request open. When the run ends, the server answers that
// request, the page fetches the final state and hangs up, and only then does the server stop.
const (
	// maxWatchers leaves a browser, which opens six connections to a server, some for its other requests.
	maxWatchers = 3
	// farewellTime bounds the wait for a page that does not hang up.
	farewellTime = 2 * time.Second
)

type farewell struct {
	// watchers has an element for each open request. ending is closed when the run has ended.
	watchers chan struct{}
	ending   chan struct{}
}

func newFarewell() farewell {
	return farewell{watchers: make(chan struct{}, maxWatchers), ending: make(chan struct{})}
}

func (f farewell) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case f.watchers <- struct{}{}:
		defer func() { <-f.watchers }()
	default:
		refuse(w, r, http.StatusConflict, "other pages already wait for the end of this run")
		return
	}
	// The header goes at once, since a browser holds back other requests for the same address until it has one.
	w.Header().Set("Content-Type", "application/octet-stream")
	_ = http.NewResponseController(w).Flush() // fails only if the page has gone
	select {
	case <-f.ending:
		_, _ = io.WriteString(w, "ended\n")
		_ = http.NewResponseController(w).Flush() // likewise
		<-r.Context().Done()
	case <-r.Context().Done():
	}
}

// say returns once no page waits any more, which is at once if none is open.
func (f farewell) say() {
	close(f.ending)
	timeout := time.NewTimer(farewellTime)
	defer timeout.Stop()
	for range maxWatchers {
		select {
		case f.watchers <- struct{}{}:
		case <-timeout.C:
			return
		}
	}
}
