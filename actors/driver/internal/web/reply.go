package web

import (
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/rpc"
)

// answer makes a handler of a function whose result is sent as JSON.
func answer[T any](find func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if value, err := find(r); err != nil {
			fail(w, r, err)
		} else {
			send(w, http.StatusOK, value)
		}
	}
}

func send[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only if the reader has gone
}

func fail(w http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusInternalServerError
	switch {
	case errors.Is(err, rpc.ErrNotFound), errors.Is(err, store.ErrRemoved), errors.Is(err, store.ErrNoBlob):
		status = http.StatusNotFound
	case errors.Is(err, rpc.ErrInvalid):
		status = http.StatusBadRequest
	case errors.Is(err, rpc.ErrRefused):
		status = http.StatusConflict
	case errors.Is(err, rpc.ErrUnavailable), errors.Is(err, store.ErrClosed):
		status = http.StatusServiceUnavailable
	}
	refuse(w, r, status, err.Error())
}

func refuse(w http.ResponseWriter, r *http.Request, status int, text string) {
	w.Header().Del("Content-Disposition")
	if strings.HasPrefix(r.URL.Path, apiRoot) {
		send(w, status, map[string]string{"error": text})
	} else {
		http.Error(w, text, status)
	}
}

// list makes an empty list print as [], not null.
func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

// query reads a request's parameters, and remembers a bad one.
type query struct {
	url.Values
	err error
}

func queryOf(r *http.Request) *query { return &query{Values: r.URL.Query()} }

func (q *query) refuse(name, wanted string) {
	q.err = rpc.Errorf(rpc.ErrInvalid, "%s is %q; give %s", name, q.Get(name), wanted)
}

func (q *query) number(name string) uint64 {
	n, err := strconv.ParseUint(q.Get(name), 10, 64)
	if err != nil && q.Get(name) != "" {
		q.refuse(name, "a whole number from 0")
	}
	return n
}

func (q *query) count(name string) int32 { return int32(min(q.number(name), math.MaxInt32)) }

// maxSeconds, some 30 years, keeps sums of times from overflowing.
const maxSeconds = 1e9

func (q *query) seconds(name string) time.Duration {
	if q.Get(name) == "" {
		return 0
	}
	n, err := strconv.ParseFloat(q.Get(name), 64)
	if err != nil || math.IsNaN(n) || math.Abs(n) > maxSeconds {
		q.refuse(name, "a number of seconds")
		return 0
	}
	return time.Duration(n * float64(time.Second))
}

// choice returns one of the choices, or nothing.
func (q *query) choice(name string, choices ...string) string {
	value := q.Get(name)
	if value != "" && !slices.Contains(choices, value) {
		q.refuse(name, "one of "+strings.Join(choices, ", "))
	}
	return value
}
