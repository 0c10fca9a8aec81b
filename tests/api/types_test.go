package api

import (
	"context"
	"errors"
	"log/slog"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/muster/muster/actors/client"
)

func local(t *testing.T) *client.Client {
	c, err := client.Local(client.Config{})
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()) })
	return c
}

// roundTrip sends a value to a function that returns it.
func roundTrip[T any](t *testing.T, c *client.Client, value T) error {
	got, err := client.Map(t.Context(), c, client.Define("same", func(_ context.Context, v T) (T, error) { return v, nil }), []T{value})
	if err == nil && !reflect.DeepEqual(got[0], value) {
		t.Errorf("%v came back as %v", value, got[0])
	}
	return err
}

func returning[T any](t *testing.T, c *client.Client, value T, failure error) error {
	_, err := client.Map(t.Context(), c, client.Define("f", func(context.Context, int) (T, error) { return value, failure }), []int{0})
	return err
}

func allSay(t *testing.T, text string, errs ...error) {
	t.Helper()
	for i, err := range errs {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("case %d gave %v", i, err)
		}
	}
}

type point struct{ x, y int }

func TestTypesThatLoseNothingTravel(t *testing.T) {
	type inner struct{ Depth int }
	type Needs struct{ Log *slog.Logger }
	type tree struct {
		inner
		sync.Mutex
		Needs   `json:"-"`
		Guard   sync.RWMutex
		Skipped point `cbor:"-"`
		Kids    []*tree
		Size    *big.Int
		Address netip.Addr
		Nothing struct{}
	}
	c := local(t)
	check(t, roundTrip(t, c, &tree{inner: inner{1}, Kids: []*tree{{}}, Size: big.NewInt(7), Address: netip.IPv6Loopback()}))
	check(t, roundTrip(t, c, struct{ time.Time }{time.Unix(1e9, 0).UTC()}))
	check(t, roundTrip(t, c, new(emptypb.Empty)))
}

func TestATypeThatWouldArriveEmptyIsRefused(t *testing.T) {
	c, p := local(t), point{1, 2}
	_, asBroadcast := client.Map(t.Context(), c, double.Given(client.Broadcast[point]("b").Of(p)), []int{0})
	allSay(t, "has no exported field",
		roundTrip(t, c, p), roundTrip(t, c, map[string][]*point{"a": {&p}}), roundTrip(t, c, struct{ Corner point }{p}),
		roundTrip(t, c, struct{ point }{p}), roundTrip(t, c, big.NewFloat(0.5)), returning(t, c, p, nil), asBroadcast)
}

func TestAnEmbeddedEncodingMayNotHideOtherFields(t *testing.T) {
	type event struct {
		time.Time
		Name string
	}
	type tagged struct {
		*time.Time `json:"at"`
		Name       string
	}
	type two struct {
		time.Time
		netip.Addr
	}
	type deeper struct{ event }
	c := local(t)
	allSay(t, "give that field a name", roundTrip(t, c, event{}), roundTrip(t, c, tagged{}), roundTrip(t, c, []two{{}}), roundTrip(t, c, deeper{}))
}

type link struct {
	Next *link
	Also []*link
}

type linkError struct {
	At   *link
	Code int
}

func (*linkError) Error() string { return "broken link" }

func TestAValueThatContainsItselfIsAnErrorAndNoCrash(t *testing.T) {
	c, ring, table, list := local(t), new(link), map[string]any{}, []any{nil}
	ring.Next, table["self"], list[0] = &link{Also: []*link{ring}}, table, list
	allSay(t, "contains itself", roundTrip(t, c, ring), returning(t, c, ring, nil), returning(t, c, table, nil), returning[any](t, c, list, nil))
	if got, ok := errors.AsType[*linkError](returning(t, c, 0, &linkError{At: ring, Code: 7})); !ok || got.Code != 7 {
		t.Errorf("an error with a ring in it came back as %v", got)
	}

	shared := new(link)
	chain := &link{Also: []*link{shared, shared}}
	for range 1000 {
		chain = &link{Next: chain, Also: []*link{shared}}
	}
	check(t, roundTrip(t, c, chain))
}
