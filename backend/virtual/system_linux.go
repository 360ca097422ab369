package virtual

import (
	"io/fs"
	"os"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
)

// ownBinary works even after an upgrade has replaced the file.
func ownBinary() (string, error) { return "/proc/self/exe", nil }

// offerToOOMKiller has the kernel end this process, and not Cordon's, if the machine runs out of memory.
func offerToOOMKiller() { _ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0) }

func umask(host *cordon.Host) fs.FileMode { return account.Of(host).Umask() }
