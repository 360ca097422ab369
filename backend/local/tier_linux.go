package local

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// A noNamespaces error says that the sandbox with namespaces could not be built.
type noNamespaces struct{ error }

func (e noNamespaces) Unwrap() error { return e.error }

// The note in the state folder that spares each run an attempt that is sure to fail.
// Only a failure is noted, and only for this very situation.
const (
	tierNote  = initproc.NoNamespacesNote
	noteLasts = time.Hour
)

// situation changes with whatever decides whether this process may use namespaces.
func situation() string {
	all := sha256.New()
	for _, file := range []string{
		"/proc/sys/kernel/random/boot_id", "/proc/self/attr/current", "/proc/self/uid_map", "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
	} {
		data, _ := os.ReadFile(file)
		fmt.Fprintf(all, "%q", data)
	}
	for _, link := range []string{"/proc/self/exe", "/proc/self/ns/user", "/proc/self/ns/mnt"} {
		target, _ := os.Readlink(link)
		fmt.Fprintf(all, "%q", target)
	}
	filtered, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	return fmt.Sprintf("1 %x %d", all.Sum(nil), filtered)
}

func (b *backend) knownBare() bool {
	if b.bare {
		return true
	}
	info, err := os.Lstat(b.state + tierNote)
	if err != nil || time.Since(info.ModTime()).Abs() > noteLasts {
		return false
	}
	note, _ := paths.ReadIn(b.state, tierNote[1:], 256)
	return string(note) == situation()
}

// lacksNamespaces tries a sandbox that no policy and no file of a workspace has a part in,
// so that a command cannot bring about the weaker tier by spoiling a mount.
func (b *backend) lacksNamespaces(abi int) bool {
	forbidden := func(err error) bool {
		return errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EINVAL)
	}
	trial, err := initproc.SpawnAnew()
	if err != nil {
		// Quick to find again, so it is not noted.
		return forbidden(err) || errors.Is(err, unix.ENOSPC) && !hasQuota(os.DirFS("/proc"))
	}
	defer trial.Close()
	if trial.Build(initproc.Plan{
		Mounts:   mounts.Plan{Steps: []mounts.Step{{Kind: mounts.Devices, Target: "/dev"}, {Kind: mounts.Proc, Target: "/proc"}}},
		Landlock: landlock.Rules{ABI: abi}, Filter: seccomp.Compile(seccomp.Baseline()),
	}) != nil {
		return false
	}
	boundary, err := trial.Ready(initproc.Command{Dir: "/"}, nil)
	if err == nil {
		ipc.Close([]int{boundary.Root, boundary.Network, boundary.Sockets.Names, boundary.Sockets.Relay})
	} else if forbidden(err) && os.MkdirAll(b.state, 0o700) == nil {
		_ = os.WriteFile(b.state+tierNote, []byte(situation()), 0o600) // without it the next run tries again
	}
	return forbidden(err)
}

// hasQuota reports whether the host is known to allow some namespaces of each kind. They are then only
// used up, which a command can bring about to put later runs on the weaker tier.
func hasQuota(proc fs.FS) bool {
	// Inside a user namespace, the limits of those around it cannot be seen.
	self, err := fs.ReadFile(proc, "self/uid_map")
	if err != nil || strings.Join(strings.Fields(string(self)), " ") != "0 0 4294967295" {
		return false
	}
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts"} {
		limit, err := fs.ReadFile(proc, "sys/user/max_"+kind+"_namespaces")
		if err != nil || strings.TrimSpace(string(limit)) == "0" {
			return false
		}
	}
	return true
}
