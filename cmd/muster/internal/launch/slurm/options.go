package slurm

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/muster/muster/cmd/muster/internal/launch/sizing"
)

// shortOptions are the letters of the sbatch options that matter here.
var shortOptions = map[byte]string{
	'c': "cpus-per-task", 'n': "ntasks", 'N': "nodes", 'G': "gpus", 't': "time",
	'J': "job-name", 'a': "array", 'W': "wait", 'M': "clusters",
}

// refusedOptions would keep the launcher from finding or counting its allocations.
var refusedOptions = map[string]string{
	"job-name": "it finds its allocations by their name; use --name before --",
	"array":    "it submits allocations one by one; use --max-workers",
	"wrap":     "it writes the script itself",
	"wait":     "it does not wait for allocations",
	"clusters": "it watches one cluster; set SLURM_CLUSTERS instead",
}

// readOptions maps the long names of sbatch options to their values. It knows which options take a
// value no better than by the dash of the next word, and leaves judging them to sbatch.
func readOptions(words []string) (map[string]string, error) {
	options := map[string]string{}
	for i := 0; i < len(words); i++ {
		word := words[i]
		if len(word) < 2 || word[0] != '-' {
			return nil, fmt.Errorf("%q is not an option of sbatch; the launcher writes the script itself", word)
		}
		name, value, attached := strings.Cut(strings.TrimPrefix(word, "--"), "=")
		if word[1] != '-' {
			name, value, attached = shortOptions[word[1]], word[2:], len(word) > 2
		}
		if !attached && i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
			i++
			value = words[i]
		}
		if reason, refused := refusedOptions[name]; refused {
			return nil, fmt.Errorf("the launcher cannot pass --%s to sbatch: %s", name, reason)
		}
		options[name] = value
	}
	return options, nil
}

// predict says what each allocation's executors will have, as far as the options of sbatch settle it.
func predict(words []string, walltime time.Duration) (config sizing.Config, err error) {
	options, err := readOptions(words)
	if err != nil {
		return config, err
	}
	given := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			_, found := options[name]
			return found || os.Getenv("SBATCH_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))) != ""
		})
	}
	shape := sizing.Shape{CPUs: sizing.Unknown, Memory: sizing.Unknown, GPUs: sizing.Unknown, Lifetime: walltime}
	if limit, found := options["time"]; found && walltime > 0 {
		return config, errors.New("--walltime and sbatch's --time say the same; give one of them")
	} else if found {
		shape.Lifetime = parseTime(limit)
	}
	least, _, _ := strings.Cut(options["nodes"], "-")
	config.Nodes = int(max(amount(least), 1))
	if !given("exclusive", "ntasks", "ntasks-per-node", "ntasks-per-gpu", "ntasks-per-socket", "mincpus") {
		shape.CPUs = amount(options["cpus-per-task"])
	}
	if shape.Memory = parseMemory(options["mem"]); shape.Memory == sizing.Unknown && shape.CPUs > 0 {
		shape.Memory = max(shape.CPUs*parseMemory(options["mem-per-cpu"]), sizing.Unknown)
	}
	switch {
	case given("exclusive", "gpus-per-task", "gpus-per-socket", "tres-per-task"):
	case given("gpus-per-node"):
		shape.GPUs = amount(lastField(options["gpus-per-node"]))
	case given("gpus") && config.Nodes == 1:
		shape.GPUs = amount(lastField(options["gpus"]))
	case given("gres", "gpus"):
		if gres := options["gres"]; strings.HasPrefix(gres, "gpu:") {
			shape.GPUs = amount(lastField(gres))
		}
	default:
		shape.GPUs = 0
	}
	config.Shape = shape
	return config, nil
}

// lastField is the count in a form such as gpu:a100:2. A list has none.
func lastField(text string) string {
	if strings.Contains(text, ",") {
		return ""
	}
	return text[strings.LastIndex(text, ":")+1:]
}

func amount(text string) int64 {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return sizing.Unknown
	}
	return int64(n)
}

// parseMemory reads a size whose default unit is MiB. To Slurm, 0 is all that a node has.
func parseMemory(text string) int64 {
	if amount := strings.TrimLeft(text, "0123456789"); amount == "" {
		text += "M"
	}
	bytes, err := units.RAMInBytes(text)
	if err != nil || bytes <= 0 || bytes > math.MaxInt64>>16 {
		return sizing.Unknown
	}
	return bytes
}

// parseTime reads Slurm's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S. Any other, such as UNLIMITED, is 0.
func parseTime(text string) (total time.Duration) {
	scales := []time.Duration{time.Minute, time.Second}
	if strings.Contains(text, "-") {
		scales = []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
	} else if strings.Count(text, ":") == 2 {
		scales = []time.Duration{time.Hour, time.Minute, time.Second}
	}
	for i, field := range strings.Split(strings.Replace(text, "-", ":", 1), ":") {
		n := amount(field)
		if n == sizing.Unknown || i >= len(scales) {
			return 0
		}
		total += time.Duration(n) * scales[i]
	}
	return total
}
