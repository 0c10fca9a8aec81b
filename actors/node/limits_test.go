package node

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/actors/internal/preauth"
	"github.com/muster/muster/actors/internal/retry"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

const pingCall rpc.Method[messages.Empty, messages.Empty] = "Ping"

func startLimitedDriver(t *testing.T, limits preauth.Limits) *Node {
	var mux rpc.Mux
	rpc.HandleUnary(&mux, pingCall, func(context.Context, *messages.Empty) (*messages.Empty, error) { return nil, nil })
	return startNode(t, func(config Config) (*Node, error) {
		return start(config, driverRole, binding{listen: hostPort{host: "127.0.0.1"}}, limits)
	}, Config{Services: mux.ServeGRPC})
}

// holdOpen makes connections that send greeting and nothing more. It counts those that are still open.
func holdOpen(t *testing.T, address string, count int, greeting string) *atomic.Int64 {
	open := new(atomic.Int64)
	for range count {
		conn, err := net.Dial("tcp", address)
		check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		open.Add(1)
		go func() {
			_, _ = io.WriteString(conn, greeting)
			_, _ = io.Copy(io.Discard, conn)
			open.Add(-1)
		}()
	}
	return open
}

// halfARecord is how a TLS handshake begins.
const halfARecord = "\x16\x03\x01\x02\x00\x01"

func TestMembersGetInPastConnectionsThatNeverAuthenticate(t *testing.T) {
	for name, greeting := range map[string]string{"silent": "", "stalled": halfARecord} {
		t.Run(name, func(t *testing.T) {
			driver := startLimitedDriver(t, preauth.Limits{Conns: 8, Timeout: time.Hour})
			p := newPair(t, driver, startNode(t, StartExecutor, Config{Driver: driver.Address()}))
			crowd := func() {
				began := time.Now()
				atDriver, atExecutor := holdOpen(t, driver.Address(), 50, greeting), holdOpen(t, p.executor.Address(), 50, greeting)
				eventually(t, "the surplus is closed", func() bool { return atDriver.Load() <= 8 && atExecutor.Load() <= 16 })
				if time.Since(began) >= connectTimeout {
					t.Fatal("the connections were closed for their age, not for their number")
				}
			}
			crowd()
			check(t, driver.Reach(t.Context(), p.executor.Address()))
			p.exchange(t, 1)
			crowd()
			p.exchange(t, 2) // a Dropped would come first
		})
	}
}

func TestAHandshakeHasALimitedTimeAndAMemberHasNot(t *testing.T) {
	driver := startLimitedDriver(t, preauth.Limits{Conns: 8, Timeout: 500 * time.Millisecond})
	p := newPair(t, driver, startNode(t, StartExecutor, Config{Driver: driver.Address()}))
	p.exchange(t, 1)
	began := time.Now()
	silent, stalled := holdOpen(t, driver.Address(), 1, ""), holdOpen(t, driver.Address(), 1, halfARecord)
	eventually(t, "both are closed", func() bool { return silent.Load()+stalled.Load() == 0 })
	if time.Since(began) >= connectTimeout {
		t.Error("they were left to gRPC's own timeout")
	}
	p.exchange(t, 2)
}

func TestMoreClientsThanThereIsRoomForAllGetIn(t *testing.T) {
	driver := startLimitedDriver(t, preauth.Limits{Conns: 8, Timeout: time.Hour})
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var clients sync.WaitGroup
	for range 100 {
		conn := rpc.Remote(dialed(t, driver.Address(), testSecret), driver.Address())
		clients.Go(func() {
			pauses := retry.Pauses{First: 5 * time.Millisecond, Longest: 100 * time.Millisecond}
			err := pauses.While(ctx, func(err error) bool { return errors.Is(err, rpc.ErrUnreachable) }, func() error {
				_, err := rpc.Call(ctx, conn, pingCall, nil)
				return err
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	clients.Wait()
}

// cutAfter forwards a connection to target, and closes it once so many bytes have come back.
func cutAfter(near net.Conn, target string, bytes int64) {
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer far.Close()
	go func() { _, _ = io.Copy(far, near) }()
	_, _ = io.CopyN(near, far, bytes)
}

func TestADroppedHandshakeIsAPassingError(t *testing.T) {
	driver := startLimitedDriver(t, driverLimits())
	for _, bytes := range []int64{0, 3, 5, 100, 1300, 1600} {
		for _, reset := range []bool{false, true} {
			address := serve(t, func(conn net.Conn) {
				if reset {
					_ = conn.(*net.TCPConn).SetLinger(0)
				}
				cutAfter(conn, driver.Address(), bytes)
			})
			if _, err := rpc.Call(t.Context(), rpc.Remote(dialed(t, address, testSecret), address), pingCall, nil); !errors.Is(err, rpc.ErrUnreachable) {
				t.Errorf("cut after %d bytes (reset: %v): %v", bytes, reset, err)
			}
		}
	}
}

func TestReachTriesAgainAfterADroppedHandshake(t *testing.T) {
	p := startPair(t)
	cuts := []int64{0, 3, 100, 1 << 20}
	var dials atomic.Int64
	address := serve(t, func(conn net.Conn) { cutAfter(conn, p.executor.Address(), cuts[dials.Add(1)-1]) })
	check(t, p.driver.Reach(t.Context(), address))
}
