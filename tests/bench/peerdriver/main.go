// Command peerdriver puts muster through the cases of ../peers, whose README gives the protocol.
// It starts a real driver process, with its store and mutual TLS, and two one-slot executor processes.
package main

import (
	"bufio"
	"context"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/muster/muster/actors/client"
)

const executors = 2

func main() {
	client.ServeIfExecutor(noop, spawn, spin, link, join)
	muster := flag.String("muster", "muster", "the muster binary")
	flag.Parse()
	if err := run(context.Background(), *muster); err != nil {
		fmt.Fprintln(os.Stderr, "peerdriver:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, muster string) error {
	state, err := os.MkdirTemp("", "peerdriver-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(state)
	driver, address, err := startDriver(muster, state)
	if err != nil {
		return err
	}
	defer stop(driver)
	self, err := os.Executable()
	if err != nil {
		return err
	}
	secret := filepath.Join(state, "secret")
	for range executors {
		executor := exec.Command(self, "executor", "--driver", address, "--secret-file", secret, "--cpus", "1")
		executor.Stderr = os.Stderr
		if err := executor.Start(); err != nil {
			return err
		}
		defer stop(executor)
	}
	c, err := client.Connect(ctx, client.Config{Driver: address, SecretFile: secret})
	if err != nil {
		return err
	}
	defer c.Close()
	if err := awaitExecutors(ctx, c); err != nil {
		return err
	}
	fmt.Println("ready", version(muster))
	return serve(ctx, c)
}

func startDriver(muster, state string) (*exec.Cmd, string, error) {
	driver := exec.Command(muster, "driver", "--listen", "127.0.0.1:0", "--state", state)
	stderr, err := driver.StderrPipe()
	if err != nil {
		return nil, "", err
	}
	if err := driver.Start(); err != nil {
		return nil, "", err
	}
	lines := bufio.NewReader(stderr)
	line, _ := lines.ReadString('\n') // without a line there is no match
	go func() { _, _ = io.Copy(os.Stderr, lines) }()
	match := regexp.MustCompile(`listening on ([^;]+);`).FindStringSubmatch(line)
	if match == nil {
		stop(driver)
		return nil, "", fmt.Errorf("the driver did not start: %s", line)
	}
	return driver, match[1], nil
}

func stop(process *exec.Cmd) {
	_ = process.Process.Signal(syscall.SIGINT)
	_ = process.Wait()
}

func version(muster string) string {
	info, err := buildinfo.ReadFile(muster)
	if err != nil {
		return "unknown"
	}
	return info.Main.Version
}

func awaitExecutors(ctx context.Context, c *client.Client) error {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		listed, err := c.Executors(ctx)
		if err != nil {
			return err
		}
		if len(slices.DeleteFunc(listed, func(e client.ExecutorStatus) bool { return e.State != "active" })) == executors {
			return nil
		}
	}
	return errors.New("the executors did not join")
}

func serve(ctx context.Context, c *client.Client) error {
	kinds := map[string]job{"noop": mapOf(noop), "spawn": mapOf(spawn), "spin": mapOf(spin), "chain": graphOf(chain), "tree": graphOf(tree)}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var kind string
		var count, micros int
		_, err := fmt.Sscan(lines.Text(), &kind, &count, &micros)
		run, known := kinds[kind]
		if err != nil || !known || count < 0 {
			return fmt.Errorf("the line %q is not KIND COUNT MICROS, with noop, spawn, spin, chain or tree", lines.Text())
		}
		start := time.Now()
		done, err := run(ctx, c, count, micros)
		if err != nil {
			return err
		}
		fmt.Println("done", done.at.Sub(start).Seconds(), done.tasks, done.workers)
	}
	return nil
}
