package broker

import (
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/cachemirror"
	"github.com/cordon-run/cordon/internal/linux/fileview"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/linux/spread"
	"github.com/cordon-run/cordon/internal/linux/tripwire"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A sandbox is what all parts of a broker know of the run.
type sandbox struct {
	listener seccomp.Listener
	scope    notify.Scope
	// trips is nil, and tripSocket -1, unless the sandbox has [Tripwires].
	trips         *tripwire.Channel
	tripSocket    int
	gates, masked []string

	tier     tier
	view     *fileview.View
	fastPath *fileview.FastPath
	spread   *spread.Spread
	callers  notify.Cache
	guard    *guard.Guard
	reporter Reporter
	saving   *saving
	tasks    *tasks
	// entries has the inode that the sandbox shows at each path that is granted in a read-only directory.
	entries map[string]uint64
	// diverted has the host's directories in which the broker answers calls from a mirror.
	diverted []string
	// mirrored is nil unless the caches are mirrors.
	mirrored *cachemirror.Mirrors
}

func (s *sandbox) rules() *access.Rules { return s.view.Rules() }

// follow takes up the rules that a grant in place has led to.
func (s *sandbox) follow(rules *access.Rules) {
	s.view.Widen(rules)
	s.guard.Follow(rules)
	s.noteEntries()
}

func (s *sandbox) noteEntries() {
	before := s.entries
	s.entries = map[string]uint64{}
	for _, node := range s.rules().Nodes {
		if !s.rules().Entry(node.Path) {
			continue
		}
		inode, known := before[node.Path]
		if !known {
			inode = paths.StampOf(s.view.HostName(node.Path)).Inode
		}
		s.entries[node.Path] = inode
	}
}

// enableCaches turns on each cache for which the broker sees all the calls that would make it wrong.
func (s *sandbox) enableCaches() {
	if !s.tier.mayCache() {
		if s.scope >= notify.Reads {
			s.callers.KeepRecentWorkingDirs()
			s.fastPath.EnableForStat(s.diverted)
		}
		return
	}
	if s.scope >= notify.Reads {
		s.callers.KeepWorkingDirs()
	}
	// The mount at an entry is renewed whenever its file is replaced.
	if s.scope >= notify.Writes && len(s.entries) == 0 {
		s.view.EnableCache()
	}
}

// clearCaches closes the directories that are kept open from call to call.
func (s *sandbox) clearCaches() {
	s.view.ClearCache()
	s.callers.Clear()
}

// forgetMoved is clearCaches for what one call can make wrong.
func (s *sandbox) forgetMoved(r *request) {
	if r.Action == notify.Mkdir && r.target != nil {
		s.view.Forget(r.target.Path)
		return
	}
	s.view.ClearCache()
	s.callers.ForgetWorkingDirs()
}

// locate resolves a call's first path.
func (s *sandbox) locate(r *request, follow bool) *place {
	return s.view.Locate(&r.Request, r.Path(), follow)
}

// resolve resolves a path from the caller's working directory.
func (s *sandbox) resolve(r *request, name string, follow bool) *place {
	return s.view.Resolve(&r.Request, unix.AT_FDCWD, name, follow)
}

// beforeChange must precede each change to a file of the host that is not made through [writes.allow].
// The file is still as it was.
func (s *sandbox) beforeChange(p *place) {
	s.reportChanging(p)
	s.saving.before(p)
}

// reportChanging leaves out temp files, which are no change. A preview lists its own.
func (s *sandbox) reportChanging(p *place) {
	if !s.rules().InSharedTemp(p.Path) && !s.rules().Previewed(p.Path) {
		s.reporter.Changing(p)
	}
}

// inHostDir calls act with the directory of a path, on the host or in a layer. It follows no symlink.
func (s *sandbox) inHostDir(path string, act func(dir int, name string) error) answer {
	dir, err := s.view.OpenHostDir(paths.Parent(path))
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(dir)
	return answerFor(act(dir, filepath.Base(path)))
}

func (s *sandbox) mkdirOnHost(r *request, path string) answer {
	mode := r.Caller().ApplyUmask(r.Value())
	return s.inHostDir(path, func(dir int, name string) error {
		if s.spread.PlaceSpare(dir, path, mode) {
			return nil
		}
		return unix.Mkdirat(dir, name, mode)
	})
}
