package hostcheck

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// SandboxExec is the program that puts a command under Seatbelt.
const SandboxExec = "/usr/bin/sandbox-exec"

// Kernel lists what macOS offers.
func Kernel() []Finding {
	version, _ := unix.Sysctl("kern.osproductversion")
	system := Finding{
		Name:   "system",
		OK:     true,
		Detail: "macOS " + version,
		Hint:   "support is experimental; docs/reference/macos.md says what is weaker than on Linux",
	}
	seatbelt := Finding{Name: "Seatbelt", OK: true, Detail: SandboxExec}
	if unix.Access(SandboxExec, unix.X_OK) != nil {
		seatbelt = Finding{
			Name:   "Seatbelt",
			Detail: SandboxExec + " is missing",
			Hint:   "run Cordon in a Linux virtual machine",
		}
	}
	const admin = 80
	log := Finding{Name: "system log", OK: true, Detail: "open to this account"}
	if groups, _ := os.Getgroups(); os.Geteuid() != 0 && !slices.Contains(groups, admin) {
		log.Detail = "closed to this account, so only the proxy's denials are reported"
		log.Hint = "only an administrator can follow the log"
	}
	return []Finding{system, seatbelt, log}
}
