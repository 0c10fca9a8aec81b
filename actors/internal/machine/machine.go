// Package machine says how much of this computer the process may use.
package machine

import "runtime"

// Cores is the number of cores allowed.
func Cores() int { return runtime.NumCPU() }

// Memory is the number of bytes allowed.
func Memory() uint64 { return 0 }

// GPUs names the devices allowed, as CUDA_VISIBLE_DEVICES would.
func GPUs() []string { return nil }
