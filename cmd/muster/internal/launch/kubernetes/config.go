package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/cmd/muster/internal/launch"
	"github.com/muster/muster/cmd/muster/internal/launch/kubernetes/kubeapi"
)

// Config describes a launcher.
type Config struct {
	Cluster    launch.Cluster
	Kubernetes kubeapi.Options
	Template   *Template
	// Name tells apart the launchers of one driver.
	Name        string
	MaxWorkers  int
	IdleTimeout time.Duration
	// Resources are offered by each executor, beside its pod's limits.
	Resources map[string]int64
	// PodDriver is the driver's address as pods dial it. If it is empty, it is worked out from Cluster.
	PodDriver string
	// PodSecret names a Secret that holds the cluster's secret. If it is empty, the launcher keeps one of its own.
	PodSecret string
	// Options are passed to each executor.
	Options []string
	Say     func(format string, args ...any)
}

// Check finds the mistakes that need neither the driver nor Kubernetes to see.
func (c *Config) Check() error {
	switch {
	case c.MaxWorkers < 1:
		return errors.New("--max-workers must be 1 or more")
	case c.IdleTimeout < time.Second:
		return errors.New("--idle-timeout must be 1s or more: it is what ends a pod that has no work")
	case !regexp.MustCompile(`^([a-z0-9-]{0,35}[a-z0-9])?$`).MatchString(c.Name):
		return errors.New("--name takes up to 36 lower-case letters, digits and hyphens, and cannot end in a hyphen")
	}
	if c.PodDriver != "" {
		probe := executor.Config{Driver: c.PodDriver, Secret: node.NewSecret()} // with a secret, only the address is looked at
		if err := probe.Locate(); err != nil {
			return fmt.Errorf("--pod-driver: %w", err)
		}
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	new(executor.Config).AddFlags(flags)
	flags.String("log-level", "", "")
	flags.String("log-format", "", "")
	if err := flags.Parse(c.Options); err != nil {
		return fmt.Errorf("the executors' options: %w; see `muster executor --help`", err)
	} else if flags.NArg() > 0 {
		return fmt.Errorf("%q is not an option of `muster executor`", flags.Arg(0))
	}
	for _, name := range []string{"driver", "secret-file", "supervised", "label", "cpus", "mem", "gpus", "gpu-ids", "resource", "idle-timeout", "lifetime"} {
		if flags.Changed(name) {
			return fmt.Errorf("the launcher sets the executors' --%s itself; leave it out after --", name)
		}
	}
	return nil
}

// driverForPods prefers an IP address to this machine's name, which the cluster's DNS is unlikely to know.
func (c *Config) driverForPods(ctx context.Context) (string, error) {
	if c.PodDriver != "" {
		return c.PodDriver, nil
	}
	addresses := c.Cluster.OutwardAddresses(ctx)
	if len(addresses) == 0 {
		return "", fmt.Errorf("pods cannot reach the driver at %s; start it with --listen :7077, or give the address that they can reach with --pod-driver", c.Cluster.Driver)
	}
	numeric := slices.IndexFunc(addresses, func(address string) bool {
		host, _, _ := net.SplitHostPort(address)
		return net.ParseIP(host) != nil
	})
	return addresses[max(numeric, 0)], nil
}

// executorArgs state the pod's size, which a container cannot detect if it is only a request.
func (c *Config) executorArgs(driver, secretFile string) []string {
	shape := c.Template.shape
	args := []string{
		"executor", "--config", "off", "--driver", driver, "--secret-file", secretFile, "--idle-timeout", c.IdleTimeout.String(),
		"--cpus", strconv.FormatInt(shape.CPUs, 10), "--mem", strconv.FormatInt(shape.Memory, 10), "--gpus", strconv.FormatInt(shape.GPUs, 10),
	}
	if shape.Lifetime > 0 {
		args = append(args, "--lifetime", shape.Lifetime.String())
	}
	for _, name := range slices.Sorted(maps.Keys(c.Resources)) {
		args = append(args, "--resource", name+"="+strconv.FormatInt(c.Resources[name], 10))
	}
	return append(args, c.Options...)
}
