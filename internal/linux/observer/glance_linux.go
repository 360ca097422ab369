package observer

import (
	"errors"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// Nearly all observed calls read a file in a folder where nothing is kept from the
// command. A glance settles those with one lookup or none. If it errs, a denial goes
// unreported and the mounts still hold, so it may remember what a change must look up anew.

const (
	// sightsLast is how long a link that is made from outside the sandbox can go unnoticed.
	sightsLast = 100 * time.Millisecond
	maxSights  = 2048
)

// A sight is what is known of a folder, under one of its spellings.
type sight struct {
	// path is empty unless the command finds all there that it would find on the host.
	path   string
	absent bool
	// mixed is set if a name in it has a rule of its own.
	mixed bool
}

type sights struct {
	life
	bySpelling map[string]sight
	// mixed has the folders around what is not shown, in lower case.
	mixed map[string]bool
}

// plainRead reports whether a call only reads, and can be no denial.
func (o *Observer) plainRead(r *request) bool {
	var follow bool
	switch {
	case !o.steady() || o.chrooted || r.arg(r.path) == 0:
		return false
	case r.action == actProbe, r.action == actAccess && r.arg(r.value)&unix.W_OK == 0:
		follow = !r.noFollow && !r.has(unix.AT_SYMLINK_NOFOLLOW)
	case r.action == actOpen && !r.has(writeFlags):
		follow = !r.has(unix.O_NOFOLLOW)
	default:
		return false
	}
	name, _ := r.text(r.arg(r.path))
	cut := strings.LastIndexByte(name, '/') + 1
	dir, base := name[:cut], name[cut:]
	if base == "" || base == "." || base == ".." {
		return false
	}
	if name[0] != '/' {
		start := r.pathOf(r.descriptor(r.dir))
		if start == "" {
			return false
		}
		dir = start + "/" + dir
	}
	switch seen := o.sightOf(r, dir); {
	case seen.path == "" || seen.mixed && !o.Rules.At(paths.Join(seen.path, base)).ShowsHost():
		return false
	case !follow || seen.absent:
		return true
	default:
		_, err := unix.Readlinkat(o.Root, "."+seen.path+"/"+base, r.buffer[:1])
		return errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT)
	}
}

func (o *Observer) sightOf(r *request, dir string) (seen sight) {
	s := &o.sights
	if s.mixed == nil {
		s.bySpelling, s.mixed = map[string]sight{}, map[string]bool{}
		for _, node := range o.Rules.Nodes {
			if !node.ShowsHost() {
				s.mixed[strings.ToLower(paths.Parent(node.Path))] = true
			}
		}
	}
	if !s.settled(r.now) {
		return sight{}
	}
	if s.expired(r.now, sightsLast) || len(s.bySpelling) >= maxSights {
		clear(s.bySpelling)
	}
	seen, known := s.bySpelling[dir]
	if known {
		return seen
	}
	p := o.resolve(r, unix.AT_FDCWD, dir, true)
	if p != nil && !p.unseen && p.detour == "" && !r.inProc && (p.ShowsHost() || p.Rule == cordon.RuleHostTemp && paths.Absent(p.path)) {
		seen = sight{path: p.path, absent: !p.exists(), mixed: s.mixed[strings.ToLower(p.path)]}
	}
	s.bySpelling[dir], r.lost = seen, nil
	return seen
}
