package executor

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/rs/zerolog"
	"github.com/spf13/pflag"

	"github.com/muster/muster/actors/executor/internal/machine"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/build"
	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/actors/internal/locate"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
)

// Machine is what an executor offers. Members that are left zero are detected.
type Machine struct {
	// Host is the name that tasks prefer or require; Rack groups hosts.
	Host, Rack string
	// CPUs may exceed the cores.
	CPUs int
	// Memory is in bytes.
	Memory uint64
	// GPUs are device ids, as CUDA_VISIBLE_DEVICES takes them. An empty slice that is not nil offers none.
	GPUs      []string
	Resources map[string]int64
}

// Detect returns m with the host name, cores, memory and GPUs filled in where they are zero.
func (m Machine) Detect() Machine {
	if m.Host == "" {
		name, _ := os.Hostname()
		m.Host = cmp.Or(name, "localhost")
	}
	if m.CPUs == 0 {
		m.CPUs = machine.Cores()
	}
	if m.Memory == 0 {
		m.Memory = machine.Memory()
	}
	if m.GPUs == nil {
		m.GPUs = machine.GPUs()
	}
	return m
}

// DefaultCacheSize bounds the input files that an executor keeps, unless Config says otherwise.
const DefaultCacheSize = 10 << 30

// maxGPUs bounds a count that is turned into a list.
const maxGPUs = 4096

// Config describes an executor. The zero value joins this user's driver on this machine.
type Config struct {
	Machine
	// Driver and SecretFile default as they do for a client.
	Driver, SecretFile string
	// Secret, if it is set, is used in place of SecretFile.
	Secret node.Secret
	// Listen is the HOST:PORT to bind, and Advertise the one at which the driver dials back.
	Listen, Advertise string
	// IdleTimeout makes it leave after so long without a task; Lifetime, after so long in all.
	// In a Slurm allocation, Lifetime defaults to a little less than the time that is left.
	IdleTimeout, Lifetime time.Duration
	// CacheSize bounds the input files that it keeps, in bytes.
	CacheSize uint64
	// HideGPUs hides every GPU from the commands that ask for none.
	HideGPUs bool
	// Label is shown in listings, so that whatever launched the executor can recognise it.
	Label string
	// Supervised makes Run read Secret from the first line of standard input, and stop once that closes.
	Supervised bool
	// OnJoin, if it is set, is called when the driver first accepts the executor. It must not block.
	OnJoin func(id string)
	Log    zerolog.Logger
	// Functions is set by package client.
	Functions *call.Registry
}

// AddFlags adds the flags of `muster executor` that fill in c.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	size := func(to *uint64) func(string) error {
		return func(text string) error {
			bytes, err := units.RAMInBytes(text)
			if *to = uint64(bytes); err != nil || bytes <= 0 {
				return errors.New("use a size such as 512M or 4G")
			}
			return nil
		}
	}
	flags.StringVar(&c.Driver, "driver", "", "the driver's `HOST:PORT`, or several with commas (default $MUSTER_DRIVER)")
	flags.StringVar(&c.SecretFile, "secret-file", "", "`FILE` with the cluster's secret (default $MUSTER_SECRET_FILE)")
	flags.Func("cpus", "offer `N` cores (default: those that this process may use)", func(text string) (err error) {
		if c.CPUs, err = strconv.Atoi(text); err != nil || c.CPUs < 1 {
			return errors.New("use a whole number above 0")
		}
		return nil
	})
	flags.Func("mem", "offer `SIZE` of memory (default: detected)", size(&c.Memory))
	flags.Func("gpus", "offer `N` GPUs (default: detected)", c.setGPUCount)
	flags.StringSliceVar(&c.GPUs, "gpu-ids", nil, "offer the GPUs in `LIST`, such as 4,5,6")
	flags.BoolVar(&c.HideGPUs, "hide-gpus", false, "hide the GPUs from commands that ask for none")
	flags.StringToInt64Var(&c.Resources, "resource", nil, "offer `NAME=N` of something that tasks ask for with --resource, as in licence=2; may be repeated")
	flags.StringVar(&c.Host, "host", "", "this machine's `NAME`, as --prefer and --require know it (default: the hostname)")
	flags.StringVar(&c.Rack, "rack", "", "the `NAME` of the host's rack")
	flags.StringVar(&c.Listen, "listen", "", "`HOST:PORT` to listen on (default: a free port, at the address that reaches the driver)")
	flags.StringVar(&c.Advertise, "advertise", "", "`HOST:PORT` at which the driver can connect to this executor")
	flags.DurationVar(&c.IdleTimeout, "idle-timeout", 0, "leave after this `DURATION` without a task, such as 5m")
	flags.DurationVar(&c.Lifetime, "lifetime", 0, "leave after this `DURATION`, such as 4h; running tasks go elsewhere")
	flags.Func("cache-size", "keep at most `SIZE` of the files that tasks were sent (default 10G)", size(&c.CacheSize))
	flags.StringVar(&c.Label, "label", "", "`TEXT` to show beside this executor in listings")
	flags.BoolVar(&c.Supervised, "supervised", false, "read the secret from standard input, and leave when that closes")
}

// Locate fills in Driver, SecretFile and Secret as an executor would find them now.
func (c *Config) Locate() (err error) {
	if c.Driver, err = locate.Driver(c.Driver); err != nil || c.Secret.Text() != "" {
		return err
	}
	c.SecretFile = locate.SecretPath(c.SecretFile)
	c.Secret, err = locate.Secret(c.SecretFile)
	return err
}

// setGPUCount offers the first GPUs that were detected or, if there are too few, those numbered from 0.
func (c *Config) setGPUCount(text string) error {
	count, err := strconv.Atoi(text)
	if err != nil || count < 0 || count > maxGPUs {
		return fmt.Errorf("use a whole number from 0 to %d", maxGPUs)
	}
	detected := machine.GPUs()
	if variable := machine.GPUVariable(); count > len(detected) && os.Getenv(variable) != "" {
		return fmt.Errorf("%s allows only %d; use --gpu-ids to name others", variable, len(detected))
	}
	c.GPUs = make([]string, count)
	for i := range c.GPUs {
		c.GPUs[i] = strconv.Itoa(i)
	}
	if count <= len(detected) {
		copy(c.GPUs, detected)
	}
	return nil
}

func (c *Config) spec() (messages.ExecutorSpec, error) {
	m := c.Detect()
	var suffix [4]byte
	_, _ = rand.Read(suffix[:]) // it never fails
	spec := messages.ExecutorSpec{
		ID: m.Host + "-" + hex.EncodeToString(suffix[:]), Host: m.Host, Rack: m.Rack, CPUs: int32(min(m.CPUs, math.MaxInt32)),
		Memory: m.Memory, Functions: c.Functions.List(), Label: c.Label, Features: api.ExecutorFeatures,
	}
	if len(spec.Functions) > 0 {
		spec.Build = build.ID()
	}
	if m.CPUs < 1 || c.IdleTimeout < 0 || c.Lifetime < 0 {
		return spec, errors.New("an executor's cores, idle timeout and lifetime cannot be negative")
	}
	for _, id := range m.GPUs {
		if id = strings.TrimSpace(id); id == "" || slices.Contains(spec.GPUs, id) {
			return spec, fmt.Errorf("the GPU ids %q have one that is empty or repeated", strings.Join(m.GPUs, ","))
		}
		spec.GPUs = append(spec.GPUs, id)
	}
	for _, name := range slices.Sorted(maps.Keys(m.Resources)) {
		if name == "" || m.Resources[name] < 1 {
			return spec, fmt.Errorf("the resource %q needs a name and an amount above 0, such as licence=2", name)
		}
		spec.Resources = append(spec.Resources, messages.Resource{Name: name, Amount: m.Resources[name]})
	}
	return spec, nil
}
