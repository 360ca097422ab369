package hostcheck

import (
	"fmt"

	"golang.org/x/sys/windows"
)

// Wine reports whether this is Wine and not Windows.
func Wine() bool {
	return windows.NewLazySystemDLL("ntdll.dll").NewProc("wine_get_version").Find() == nil
}

// Kernel lists what the system offers.
func Kernel() []Finding {
	version, name := windows.RtlGetVersion(), "Windows"
	if Wine() {
		name = "Wine as Windows"
	}
	return []Finding{{
		Name:   "system",
		OK:     true,
		Detail: fmt.Sprintf("%s %d.%d.%d", name, version.MajorVersion, version.MinorVersion, version.BuildNumber),
		Hint:   "experimental: only writes are confined; see docs/reference/windows.md",
	}}
}
