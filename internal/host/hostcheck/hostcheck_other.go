//go:build !linux && !darwin && !windows

package hostcheck

import "runtime"

// Kernel says that this system has no local backend.
func Kernel() []Finding {
	return []Finding{{
		Name: "system", Detail: "the local backend needs Linux, and this is " + runtime.GOOS,
		Hint: "run Cordon in a Linux virtual machine",
	}}
}
