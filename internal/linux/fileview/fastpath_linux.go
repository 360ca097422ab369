package fileview

import (
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/linux/spread"
)

const (
	// symlinkTTL is how long a symlink that is made from outside the sandbox can go unnoticed.
	symlinkTTL   = 100 * time.Millisecond
	maxKnownDirs = 2048
)

// A FastPath recognises reads in a directory where nothing is kept from the command, which are
// nearly all observed calls, with one lookup or none. If it errs, a denial goes unreported and
// the mounts still hold, so it may remember what a change must look up anew.
type FastPath struct {
	// Invalidate must come before a call that makes or removes a symlink, or moves a directory.
	notify.Expiry
	view       *View
	spread     *spread.Spread
	bySpelling map[string]knownDir
	// mixed has the directories around what is not shown, in lower case.
	mixed    map[string]bool
	forStat  bool
	diverted []string
	scratch  [1]byte
}

// A knownDir is what is known of a directory, under one of its spellings.
type knownDir struct {
	// path is empty unless the command finds all there that it would find on the host.
	path   string
	absent bool
	// mixed is set if a name in it has a rule of its own.
	mixed bool
	// lacksRule is set if Landlock may keep a file in it closed.
	lacksRule bool
}

// NewFastPath returns a fast path that applies while the view's cache is enabled.
func NewFastPath(view *View, spread *spread.Spread) *FastPath {
	return &FastPath{view: view, spread: spread}
}

// EnableForStat makes it apply to stat and access where the view's cache is off. Without mounts
// the broker has to open some files itself, but the kernel answers those two alike for every path,
// except in the directories that are diverted.
func (f *FastPath) EnableForStat(diverted []string) { f.forStat, f.diverted = true, diverted }

func (f *FastPath) appliesTo(r *notify.Request) bool {
	if f.view.cached() {
		return true
	}
	return onlyLooks(r) && f.forStat && !f.view.Widened()
}

func onlyLooks(r *notify.Request) bool { return r.IsStat() || r.Action == notify.Access }

// IsPlainRead reports whether a call only reads, and can be no denial.
func (f *FastPath) IsPlainRead(r *notify.Request) bool {
	arg := r.Path()
	if !f.appliesTo(r) || f.view.chrooted || arg.Address == 0 {
		return false
	}
	reads, follow := onlyReads(r)
	if !reads {
		return false
	}
	name, _ := r.Text(arg.Address)
	cut := strings.LastIndexByte(name, '/') + 1
	spelling, base := name[:cut], name[cut:]
	if base == "" || base == "." || base == ".." {
		return false
	}
	if name[0] != '/' {
		start := r.RecentPathOf(arg.Dir)
		if start == "" {
			return false
		}
		spelling = start + "/" + spelling
	}
	dir := f.lookUp(r, spelling)
	if dir.path == "" || dir.mixed && !f.view.rules.At(paths.Join(dir.path, base)).ShowsHost() {
		return false
	}
	if dir.lacksRule && !onlyLooks(r) {
		return false
	}
	if !follow || dir.absent {
		return true
	}
	// It must be no symlink.
	top, rest := f.view.at(paths.Join(dir.path, base))
	_, err := unix.Readlinkat(top, rest, f.scratch[:])
	return errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT)
}

func onlyReads(r *notify.Request) (reads, follow bool) {
	switch r.Action {
	case notify.Probe:
		return true, r.Follows()
	case notify.Access:
		return r.Value()&unix.W_OK == 0, r.Follows()
	case notify.Open:
		return r.Flags()&notify.WriteFlags == 0, r.Flags()&unix.O_NOFOLLOW == 0
	default:
		return false, false
	}
}

func (f *FastPath) lookUp(r *notify.Request, spelling string) knownDir {
	if f.mixed == nil {
		f.start()
	}
	if !f.Settled(r.Now) {
		return knownDir{}
	}
	if f.Expired(r.Now, symlinkTTL) || len(f.bySpelling) >= maxKnownDirs {
		clear(f.bySpelling)
	}
	dir, known := f.bySpelling[spelling]
	if known {
		return dir
	}
	p := f.view.Resolve(r, unix.AT_FDCWD, spelling, true)
	if p != nil && !r.InProc && f.isPlain(p) {
		dir = knownDir{path: p.Path, absent: !p.Exists(), mixed: f.mixed[strings.ToLower(p.Path)]}
		dir.lacksRule = f.spread.Lacks(p.Path)
	}
	f.bySpelling[spelling] = dir
	r.Lost = nil
	return dir
}

func (f *FastPath) isPlain(dir *Place) bool {
	holds := func(diverted string) bool {
		return paths.Within(dir.Path, diverted) || dir.Path == paths.Parent(diverted)
	}
	return isAsOnHost(dir) && !slices.ContainsFunc(f.diverted, holds)
}

func (f *FastPath) start() {
	f.bySpelling, f.mixed = map[string]knownDir{}, map[string]bool{}
	for _, node := range f.view.rules.Nodes {
		if !node.ShowsHost() {
			f.mixed[strings.ToLower(paths.Parent(node.Path))] = true
		}
	}
}

// isAsOnHost reports whether the command finds all in a directory that it would find on the host.
func isAsOnHost(dir *Place) bool {
	if !dir.Seen() {
		return false
	}
	return dir.ShowsHost() || dir.Rule == cordon.RuleHostTemp && paths.Absent(dir.Path)
}
