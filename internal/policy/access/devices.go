package access

import (
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/sysinfo"
)

// OwnDevice reports whether every sandbox has this path in its own /dev or /proc.
func OwnDevice(path string) bool {
	return paths.WithinAny(path, sysinfo.HarmlessDevices) || paths.WithinAny(path, []string{"/dev/ptmx", "/proc"})
}
