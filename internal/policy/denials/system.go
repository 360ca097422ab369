package denials

import (
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
)

// A probe is a refused call that programs make to see what the kernel offers, and then do without.
type probe struct {
	// routine is set if common programs make it at every start, so that a failed run is no sign of needing it.
	routine bool
	// complaints are what a program prints that did need it, in lower case.
	complaints []string
}

const (
	notImplemented = "function not implemented"
	notPermitted   = "operation not permitted"
)

// probeOf returns false for a call that programs make only in earnest, such as mount.
func probeOf(target string) (_ probe, ok bool) {
	switch target {
	case "io_uring":
		return probe{true, []string{notImplemented, "enosys", "io_uring", "io-uring", "iouring"}}, true
	case "keyctl":
		return probe{true, []string{notImplemented, "enosys", "keyctl", "add_key", "request_key", "keyutils"}}, true
	case "userfaultfd", "openat2":
		return probe{true, []string{notImplemented, "enosys", target}}, true
	case "namespaces":
		return probe{true, []string{notPermitted, "user namespace", "new namespace", "no usable sandbox"}}, true
	case "perf_event_open":
		return probe{true, []string{notPermitted, "perf_event", "performance monitoring"}}, true
	case "socket-type":
		return probe{true, []string{
			"family not supported", "protocol not supported", "socket type not supported", "eafnosupport", "eprotonosupport",
		}}, true
	case "multicast":
		return probe{true, []string{"no such device", "enodev"}}, true
	case "ioctl":
		return probe{true, []string{"inappropriate ioctl", "enotty"}}, true
	case "bpf", "syslog", "open_by_handle_at":
		return probe{false, []string{notPermitted}}, true
	case "seccomp-listener":
		return probe{false, []string{"resource busy"}}, true
	}
	return probe{}, false
}

// IsProbe reports whether only the end of a run can tell if a denial matters.
func IsProbe(d cordon.Denial) bool {
	if d.Op != cordon.OpSystem {
		return false
	}
	_, isProbe := probeOf(d.Target)
	return isProbe
}

// DropProbes takes out of a finished result the system denials that the command did without.
func DropProbes(result *cordon.Result) {
	result.Denials = slices.DeleteFunc(result.Denials, func(d cordon.Denial) bool {
		return d.Op == cordon.OpSystem && didWithout(result, d.Target)
	})
	result.Restricted = len(result.Denials) > 0
}

func didWithout(result *cordon.Result, target string) bool {
	p, isProbe := probeOf(target)
	if !isProbe {
		return false
	}
	failed := result.ExitCode != 0
	if p.routine {
		return !failed || !complains(result, p.complaints)
	}
	// A pipeline hides the exit code, and not the complaint.
	return !failed && !complains(result, p.complaints)
}

func complains(result *cordon.Result, complaints []string) bool {
	return hasAny(strings.ToLower(ending(result.Stdout)+"\n"+ending(result.Stderr)), complaints...)
}

// ending returns the end of a stream, where a command says why it failed.
func ending(output string) string {
	const size = 16 << 10
	return output[max(len(output)-size, 0):]
}
