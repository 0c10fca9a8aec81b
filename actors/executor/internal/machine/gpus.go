package machine

import (
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

const (
	cudaVariable = "CUDA_VISIBLE_DEVICES"
	// AMD's runtime reads rocrVariable first. The other two then choose by position among the cards that it leaves.
	rocrVariable = "ROCR_VISIBLE_DEVICES"
	hipVariable  = "HIP_VISIBLE_DEVICES"
)

// GPUs names the devices that the process may use. If the variable that GPUVariable names is set, it is the
// answer; otherwise NVIDIA's device files are counted.
func GPUs() []string { return here().allowedGPUs() }

// GPUVariable is the environment variable that lists the devices of this process.
func GPUVariable() string { return here().gpuVariable() }

func (h host) gpuVariable() string {
	rocr, _ := h.lookup(rocrVariable)
	cuda, hasCUDA := h.lookup(cudaVariable)
	// Unless it is told the cards' maker, Slurm sets every maker's variable to the same list.
	if rocr != "" && !h.exists("dev/nvidiactl") && (!hasCUDA || cuda == rocr && h.exists("dev/kfd")) {
		return rocrVariable
	}
	return cudaVariable
}

func (h host) allowedGPUs() []string {
	var devices []string
	if list, set := h.lookup(h.gpuVariable()); set {
		for device := range strings.SplitSeq(list, ",") {
			device = strings.TrimSpace(device)
			// CUDA stops at the first entry that names no device, such as -1 or Slurm's NoDevFiles.
			if _, err := strconv.ParseUint(device, 10, 32); err != nil && !strings.HasPrefix(device, "GPU-") && !strings.HasPrefix(device, "MIG-") {
				break
			}
			devices = append(devices, device)
		}
		return devices
	}
	// Slurm sets the variable when it grants a GPU; the node's others are not ours.
	if h.variable("SLURM_JOB_ID") != 0 || !h.exists("dev/nvidiactl") {
		return nil
	}
	// CUDA numbers the devices that it can see from 0, whatever their files are called.
	files, _ := fs.Glob(h.root, "dev/nvidia[0-9]*") // the pattern is valid
	return positions(len(files))
}

func (h host) exists(path string) bool {
	_, err := fs.Stat(h.root, path)
	return err == nil
}

func positions(count int) (numbers []string) {
	for i := range count {
		numbers = append(numbers, strconv.Itoa(i))
	}
	return numbers
}

// GPUSelector makes the variables that show a task its GPUs.
type GPUSelector struct {
	hide bool
	// amd says that the ids are those of rocrVariable, and hip that hipVariable is set too.
	amd, hip bool
}

// NewGPUSelector is for an executor that offers these GPUs. With hide, a task that has none sees none.
func NewGPUSelector(offered []string, hide bool) GPUSelector {
	return here().gpuSelector(offered, hide)
}

func (h host) gpuSelector(offered []string, hide bool) GPUSelector {
	s := GPUSelector{hide: hide}
	if len(offered) > 0 && h.gpuVariable() == rocrVariable {
		// Other ids, from --gpu-ids, can only be positions in that list.
		allowed := h.allowedGPUs()
		s.amd = !slices.ContainsFunc(offered, func(id string) bool { return !slices.Contains(allowed, id) })
		_, s.hip = h.lookup(hipVariable)
	}
	return s
}

// Env returns NAME=VALUE entries for a task that holds these GPUs.
func (s GPUSelector) Env(ids []string) []string {
	switch {
	case len(ids) == 0 && s.hide:
		return []string{cudaVariable + "=", rocrVariable + "="}
	case len(ids) == 0:
		return nil
	case !s.amd:
		return []string{cudaVariable + "=" + strings.Join(ids, ",")}
	}
	all := "=" + strings.Join(positions(len(ids)), ",")
	env := []string{rocrVariable + "=" + strings.Join(ids, ","), cudaVariable + all}
	if s.hip {
		env = append(env, hipVariable+all)
	}
	return env
}
