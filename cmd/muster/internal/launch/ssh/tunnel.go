package ssh

import (
	"io"
	"net"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	// An end that has not answered a ping within silence is given up. Until then, tasks go on.
	pingInterval = 10 * time.Second
	silence      = time.Minute
	window       = 2 << 20
)

// The first stream of a tunnel carries these messages, in this order, as JSON. The launcher closes
// it to stop the executor.
type (
	// arrival is the agent's first word.
	arrival struct {
		Cores int
		// From is the address that the host sees the launcher at.
		From string
	}
	orders struct {
		Secret string
		// Direct is where the driver may be reachable without the tunnel.
		Direct string
		// Advertise is the launcher's end of the tunnel to the executor.
		Advertise string
		Host      string
		CPUs      int
		Options   []string
	}
	joined struct {
		ID     string
		Direct bool
	}
)

// openTunnel carries connections over a program's standard streams. Unlike ssh's own forwarding,
// that needs no leave from the server and no port that is agreed beforehand.
func openTunnel(side func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error), in io.Reader, out io.Writer) (*yamux.Session, error) {
	// Closing a session must interrupt its reads and writes, which closing a standard stream does not.
	near, far := net.Pipe()
	pace(far, in, out)
	config := yamux.DefaultConfig()
	config.KeepAliveInterval, config.ConnectionWriteTimeout, config.MaxStreamWindowSize = pingInterval, silence, window
	config.LogOutput = io.Discard
	return side(near, config)
}
