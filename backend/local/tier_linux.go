package local

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/hostcheck"
	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/selfexec"
)

// landlockABI returns the version to enforce with, or the refusal of this host.
func (b *backend) landlockABI() (int, error) {
	abi := landlock.ABI()
	if b.maxABI != 0 {
		abi = min(abi, b.maxABI)
	}
	if finding := hostcheck.Landlock(abi); !finding.OK {
		return 0, cordon.RefuseHost(finding.Hint, "%s", finding.Detail)
	}
	return abi, nil
}

// The note in the state directory that spares each run an attempt that is sure to fail.
// Only a failure is noted, and only for this very situation.
const (
	tierNote     = selfexec.NoNamespacesNote
	noteLifetime = time.Hour
)

// situation changes with whatever decides whether this process may use namespaces.
func situation() string {
	all := sha256.New()
	for _, file := range []string{
		"/proc/sys/kernel/random/boot_id",
		"/proc/self/attr/current",
		"/proc/self/uid_map",
		"/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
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

// knownToLackNamespaces goes by the note, and tries nothing.
func (b *backend) knownToLackNamespaces() bool {
	if b.noNamespaces {
		return true
	}
	info, err := os.Lstat(b.state + tierNote)
	if err != nil || time.Since(info.ModTime()).Abs() > noteLifetime {
		return false
	}
	note, _ := paths.ReadIn(b.state, tierNote[1:], 256)
	return string(note) == situation()
}

// lacksNamespaces tries a sandbox that no policy and no file of a workspace has a part in,
// so that a command cannot bring about the weaker tier by spoiling a mount.
func (b *backend) lacksNamespaces(abi int) bool {
	trial, err := initproc.SpawnAnew()
	if errors.Is(err, unix.ENOSPC) {
		return !hasQuota(os.DirFS("/proc"))
	}
	if err != nil {
		return isForbidden(err) // quick to find again, so it is not noted
	}
	defer trial.Close()
	steps := []mounts.Step{{Kind: mounts.Devices, Target: "/dev"}, {Kind: mounts.Proc, Target: "/proc"}}
	err = trial.Build(initproc.Plan{
		Mounts:   mounts.Plan{Steps: steps},
		Landlock: landlock.Rules{ABI: abi},
		Filter:   seccomp.Compile(seccomp.Baseline()),
	})
	if err != nil || trial.Load(initproc.Command{Dir: "/"}, nil) != nil {
		return false
	}
	inside, err := trial.Ready()
	if err == nil {
		inside.Close()
		return false
	}
	if !isForbidden(err) {
		return false
	}
	// Without the note, the next run tries again.
	if err := os.MkdirAll(b.state, 0o700); err == nil {
		_ = os.WriteFile(b.state+tierNote, []byte(situation()), 0o600)
	}
	return true
}

// isForbidden reports whether an error comes from how the host is set up, and not from a passing shortage.
func isForbidden(err error) bool {
	errnos := []error{unix.EPERM, unix.EACCES, unix.ENOSYS, unix.EINVAL}
	return slices.ContainsFunc(errnos, func(errno error) bool { return errors.Is(err, errno) })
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
