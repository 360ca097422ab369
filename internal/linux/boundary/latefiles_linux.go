package boundary

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/denials"
)

// lateFileHints names what the host has put beside a hidden place during the run. An open that the broker did not see
// has failed there with no denial. The caller drops the hints for those that the command has not complained of.
func (b *Boundary) lateFileHints(rules *access.Rules, result *cordon.Result) (hints []string) {
	const most = 256
	limitsReads := b.plan.Landlock.FileReads.Limited() || len(b.plan.Landlock.Read) > 0
	if !limitsReads || b.scope == notify.Walks || b.spec.Agent != nil {
		return nil
	}
	// Files' times come from a clock that lags by up to a tick.
	since := b.began.Add(-10 * time.Millisecond).UnixNano()
	dirs := aboveHidden(rules)
	for _, dir := range dirs {
		for _, path := range entriesSince(dir, since) {
			isDenied := func(d cordon.Denial) bool { return paths.Within(d.Target, path) }
			if isReadOnly(rules, path) && !slices.Contains(dirs, path) && !slices.ContainsFunc(result.Denials, isDenied) {
				hints = append(hints, denials.LateFileHint(path))
			}
		}
	}
	return hints[:min(len(hints), most)]
}

// aboveHidden returns the read-only directories with a hidden place below them, which were there at the start.
func aboveHidden(rules *access.Rules) (dirs []string) {
	seen := map[string]bool{"/": true}
	for _, node := range rules.Nodes {
		for dir := paths.Parent(node.Path); !node.Read && !seen[dir]; dir = paths.Parent(dir) {
			seen[dir] = true
			if isReadOnly(rules, dir) && !rules.FoundAbsent(dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}

func isReadOnly(rules *access.Rules, path string) bool {
	verdict := rules.At(path)
	return verdict.ShowsHost() && !verdict.Write
}

// entriesSince returns the files and directories in dir that were made after a time.
func entriesSince(dir string, since int64) (late []string) {
	if paths.StampOf(dir).Modified < since {
		return nil
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := paths.Join(dir, entry.Name())
		var stat unix.Statx_t
		const flags = unix.AT_SYMLINK_NOFOLLOW | unix.AT_NO_AUTOMOUNT | unix.AT_STATX_DONT_SYNC
		if unix.Statx(unix.AT_FDCWD, path, flags, unix.STATX_BTIME|unix.STATX_CTIME, &stat) != nil {
			continue
		}
		// A file that is renamed into place is older, but a directory also changes with what is in it.
		came := stat.Ctime
		if entry.IsDir() && stat.Mask&unix.STATX_BTIME != 0 {
			came = stat.Btime
		}
		if time.Unix(came.Sec, int64(came.Nsec)).UnixNano() >= since {
			late = append(late, path)
		}
	}
	return late
}
