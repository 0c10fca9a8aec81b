package ssh

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	// stopPatience leaves an executor time to stop its tasks and tell the driver.
	stopPatience = 10 * time.Second
	// exitPatience is how long ssh may outlive its tunnel.
	exitPatience = 2 * time.Second
	keptLines    = 3
	maxLine      = 1024
)

// command returns the process that ends in an agent on the host.
func (h *host) command(ctx context.Context) *exec.Cmd {
	if h.Host == here {
		return exec.CommandContext(ctx, h.fleet.binary.file.Name(), "launch", AgentCommand)
	}
	program := cmp.Or(h.Command, h.fleet.Command, os.Getenv("PARALLEL_SSH"), "ssh")
	args := []string{"-c", "exec " + program + ` "$@"`, "sh"}
	// Another program, such as `docker exec -i`, would not know these. Options that the user gave come first, and win.
	if first, _, _ := strings.Cut(program, " "); strings.HasSuffix("/"+first, "/ssh") {
		args = append(args, "-T", "-o", "ConnectTimeout=15", "-o", "ServerAliveInterval=10", "-o", "ServerAliveCountMax=6", "-o", "RemoteCommand=none")
	}
	if h.Port != "" {
		args = append(args, "-p", h.Port)
	}
	if h.User != "" {
		args = append(args, "-l", h.User)
	}
	return exec.CommandContext(ctx, "/bin/sh", append(args, h.Host, h.fleet.binary.script)...)
}

// session runs one executor on the host. It calls started once the costly part of that is over.
// It returns nil if the executor left in good order, and otherwise the reason.
func (h *host) session(ctx context.Context, started func()) error {
	life, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	cmd := h.command(life)
	// In a session of its own, ssh outlives Ctrl-C for long enough to stop the executor, and cannot prompt.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	said := new(lineTail)
	cmd.Stderr, cmd.WaitDelay = said, time.Second // a ControlMaster keeps the pipe open
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }() // it closes the pipes, which ends whatever waits on them

	from := bufio.NewReader(stdout)
	spare := context.AfterFunc(ctx, kill)
	err := h.awaitAgent(from, stdin)
	spare()
	if started(); err == nil {
		said.passOn(func(line string) { h.say("%s", strings.TrimPrefix(line, "muster: ")) })
		err = h.supervise(ctx, from, stdin)
	}
	_ = stdin.Close()
	defer time.AfterFunc(exitPatience, kill).Stop()
	exit := <-exited
	switch {
	case errors.As(err, new(refusal)):
		return err
	case err == nil && (exit == nil || errors.Is(exit, exec.ErrWaitDelay)):
		return nil
	case said.String() != "":
		return errors.New(said.String())
	case life.Err() != nil:
		return errors.New("it stopped answering")
	case err == nil:
		return fmt.Errorf("its executor or the connection ended (%w)", exit)
	}
	return fmt.Errorf("it did not start muster (%w)", cmp.Or(exit, err))
}

func (h *host) awaitAgent(from *bufio.Reader, to io.Writer) error {
	if h.Host != here {
		if err := h.fleet.binary.provide(from, to, func() { h.tell("copying muster") }); err != nil {
			return err
		}
	}
	_, err := skipTo(from, agentReady)
	return err
}

// supervise gives the agent its orders and serves its tunnel, until the agent or ctx ends.
func (h *host) supervise(ctx context.Context, from io.Reader, to io.Writer) error {
	tunnel, err := openTunnel(yamux.Client, from, to)
	if err != nil {
		return err
	}
	defer tunnel.Close()
	control, err := tunnel.Open()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() {
		time.AfterFunc(stopPatience, func() { _ = tunnel.Close() })
		_ = control.Close()
	})()
	h.tunnel.Store(tunnel)
	go h.fleet.relay.serve(tunnel, h.fleet.Cluster.DialLeader)

	reports := json.NewDecoder(control)
	var arrived arrival
	if err := reports.Decode(&arrived); err != nil {
		return err
	}
	if err := json.NewEncoder(control).Encode(h.orders(arrived)); err != nil {
		return err
	}
	var j joined
	if reports.Decode(&j) == nil {
		h.joined(j)
	}
	<-tunnel.CloseChan()
	return nil
}

func (h *host) orders(arrived arrival) orders {
	f := h.fleet
	o := orders{Secret: f.Cluster.Secret.Text(), Advertise: h.door.Addr().String(), Host: h.Host, CPUs: h.CPUs, Options: f.Options}
	if f.CPUs != nil {
		o.CPUs = f.CPUs(cmp.Or(h.CPUs, arrived.Cores))
	}
	if h.Host == here {
		o.Host, o.Direct = "", f.Cluster.Leader()
	} else if len(f.Direct) > 0 {
		// Of this machine's addresses, the host knows a way to the one that ssh came from.
		o.Direct = f.Direct[max(0, slices.IndexFunc(f.Direct, func(address string) bool {
			ip, _, _ := net.SplitHostPort(address)
			return ip == arrived.From
		}))]
	}
	if o.Direct != "" {
		o.Direct = f.Cluster.WithStandbys(o.Direct)
	}
	return o
}

// lineTail keeps the last lines that are written to it, until it is told to pass them on.
type lineTail struct {
	mu      sync.Mutex
	partial []byte
	lines   []string
	pass    func(string)
}

func (t *lineTail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for piece := range bytes.Lines(p) {
		t.partial = append(t.partial, piece[:min(len(piece), maxLine-len(t.partial))]...)
		if !bytes.HasSuffix(piece, []byte("\n")) {
			break
		}
		line := strings.TrimSpace(string(t.partial))
		if t.partial = nil; line != "" && t.pass != nil {
			t.pass(line)
		} else if line != "" {
			t.lines = append(t.lines[max(0, len(t.lines)-keptLines+1):], line)
		}
	}
	return len(p), nil
}

func (t *lineTail) passOn(pass func(string)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines, t.pass = nil, pass
}

func (t *lineTail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(strings.Join(t.lines, " ") + " " + string(t.partial))
}
