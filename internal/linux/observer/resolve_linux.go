package observer

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A place is where a call would land if the host's files were not kept from it.
type place struct {
	path string
	// file and folder are the names by which this process looks at it and at its folder.
	file, folder string
	access.Verdict
	stat unix.Stat_t // zero if there is no such file
	// unseen is set for a file of the host that the sandbox does not show.
	unseen bool
	// asOnHost is set if stat is also what the host has under this name.
	asOnHost bool
	// detour is the path as it stood at the first unseen link on the way.
	detour string
	// start is where a relative path began, and dir the descriptor for it.
	start string
	dir   int
}

func (p *place) exists() bool            { return p.stat.Mode != 0 }
func (p *place) is(fileType uint32) bool { return p.stat.Mode&unix.S_IFMT == fileType }

// hostOnly is true for a file behind the sandbox's own /tmp or /dev.
func (p *place) hostOnly() bool { return p.unseen && p.Store == access.Private }

// locate resolves a call's path. It returns nil if the kernel will fail the
// call by itself, or if the file has no name.
func (o *Observer) locate(r *request, dir, path int, follow bool) *place {
	name := ""
	if r.arg(path) != 0 {
		var ok bool
		if name, ok = r.text(r.arg(path)); !ok || name == "" && !r.has(unix.AT_EMPTY_PATH) {
			return nil
		}
	}
	return o.resolve(r, r.descriptor(dir), name, follow && name != "")
}

func (o *Observer) resolve(r *request, dir int, name string, follow bool) *place {
	if o.chrooted && r.root == "/" {
		if r.root = r.follow(unix.AT_FDCWD, r.proc("root")); r.root == "" {
			return nil
		}
	}
	start := r.root
	if !strings.HasPrefix(name, "/") {
		if start = r.pathOf(dir); start == "" {
			return nil
		}
	}
	p := o.direct(start, name, follow)
	if p == nil {
		p = o.walk(r, start, name, follow)
	}
	if p != nil && strings.HasSuffix(name, "/") && p.exists() && !p.is(unix.S_IFDIR) {
		return nil
	}
	if p != nil {
		p.file, p.folder = o.named(p.path), o.named(paths.Parent(p.path))
	}
	if p != nil && !strings.HasPrefix(name, "/") {
		p.start, p.dir = start, dir
	}
	// The C library changes an open file's mode by this name.
	if number, own := strings.CutPrefix(name, "/proc/self/fd/"); own && p != nil && follow {
		if fd, err := strconv.Atoi(number); err == nil {
			p.start, p.dir = p.path, fd
		}
	}
	return p
}

// direct settles the usual case, a path with no links, in one lookup.
func (o *Observer) direct(start, name string, follow bool) *place {
	if strings.Contains(name, "..") || strings.HasSuffix(name, "/.") {
		return nil
	}
	p := &place{path: filepath.Join(start, name)}
	if p.Verdict = o.Rules.At(p.path); !p.Read || o.Bare != nil && !p.ShowsHost() {
		return nil
	}
	if p.ShowsHost() && o.steady() && p.path != "/" {
		return o.inOpenFolder(p, follow)
	}
	flags := uint64(unix.O_NOFOLLOW)
	if follow {
		flags = 0
	}
	fd, err := o.openInside(p.path, flags)
	if errors.Is(err, unix.ENOENT) && p.ShowsHost() {
		return p
	}
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	if unix.Fstat(fd, &p.stat) != nil || p.stat.Mode == mounts.FilePlaceholder {
		return nil
	}
	return p
}

// steady reports whether the sandbox's mounts stay as they are, and show the host's files as they are.
// Without namespaces the observer acts on what it finds, so it always looks afresh.
func (o *Observer) steady() bool {
	return o.Bare == nil && o.first == o.Rules && len(o.Layers) == 0 && len(o.bound) == 0 && o.Scope >= Writes
}

func (o *Observer) inOpenFolder(p *place, follow bool) *place {
	dir, err := o.folders.get(paths.Parent(p.path), o.openInside)
	if err == nil {
		err = unix.Fstatat(dir, filepath.Base(p.path), &p.stat, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) || follow && p.is(unix.S_IFLNK) || p.stat.Mode == mounts.FilePlaceholder {
		return nil
	}
	p.asOnHost = true
	return p
}

// openInside returns an O_PATH descriptor for a path as the sandbox has it.
func (o *Observer) openInside(path string, flags uint64) (int, error) {
	return unix.Openat2(o.Root, "."+path, &unix.OpenHow{Flags: flags | unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

// walk follows a path one name at a time, as the kernel does.
func (o *Observer) walk(r *request, at, rest string, follow bool) *place {
	var p *place
	detour := ""
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if rest = strings.TrimLeft(rest, "/"); name == "" {
			continue
		}
		if p != nil && !p.is(unix.S_IFDIR) {
			return nil
		}
		var target string
		if name == ".." && at == r.root {
			name = "."
		}
		if p, target = o.look(r, filepath.Join(at, name)); p == nil {
			return nil
		}
		if !p.is(unix.S_IFLNK) || rest == "" && !follow {
			at = p.path
			continue
		}
		if links++; links > paths.MaxLinks || target == "" {
			return nil
		}
		if p.unseen && detour == "" {
			detour = filepath.Join(p.path, rest)
		}
		if paths.Within(at, "/proc") && target[0] == '/' {
			at = "/" // those links are read from outside any chroot
		} else if target[0] == '/' {
			at = r.root
		}
		p, rest = nil, target+"/"+rest
	}
	if p == nil {
		p, _ = o.look(r, at)
	}
	if p != nil {
		p.detour = detour
	}
	return p
}

// look finds one file, in the sandbox or else on the host, and a link's target.
// It returns nil where the user cannot look.
func (o *Observer) look(r *request, path string) (p *place, target string) {
	inProc := paths.Within(path, "/proc")
	r.inProc = r.inProc || inProc
	if fd, ok := strings.CutPrefix(path, "/proc/self/fd/"); ok {
		if n, err := strconv.Atoi(fd); err == nil {
			return &place{path: path, Verdict: o.Rules.At(path), stat: unix.Stat_t{Mode: unix.S_IFLNK}}, r.pathOf(n)
		}
	}
	if path == "/proc/thread-self" {
		path = "/proc/self"
	}
	p = &place{path: path, Verdict: o.Rules.At(path)}
	dir, name := o.Root, "."+path
	own := paths.Within(path, "/proc/self")
	if own {
		dir, name = unix.AT_FDCWD, r.proc(path[len("/proc/self"):])
	}
	var err error = unix.ENOENT
	if p.Read {
		err = unix.Fstatat(dir, name, &p.stat, unix.AT_SYMLINK_NOFOLLOW)
	}
	if missing := errors.Is(err, unix.ENOENT) || p.stat.Mode == mounts.FilePlaceholder; missing && !p.ShowsHost() && !inProc {
		dir, name, p.stat = unix.AT_FDCWD, path, unix.Stat_t{}
		err = unix.Lstat(path, &p.stat)
		p.unseen = err == nil
		// The host's name may be anything where the sandbox has a folder of its own.
		if err != nil && p.Read {
			err = nil
		}
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		// The caller may be past a closed folder already, or deeper than a path can say.
		if p.WritesHost() || inProc {
			r.lost = err
		}
		return nil, ""
	}
	if o.Bare != nil && p.Rule == cordon.RuleDevice && !inProc && p.exists() {
		p.unseen = o.foreignDevice(p)
	}
	if p.is(unix.S_IFLNK) {
		if inProc && paths.Parent(path) != "/proc" {
			target = r.follow(dir, name)
		} else if n, err := unix.Readlinkat(dir, name, r.buffer[:]); err == nil {
			target = string(r.buffer[:n])
		}
		// A link on the way to a listed place is made anew in the sandbox.
		p.unseen = p.unseen && !o.shown(path)
	}
	return p, target
}

// shown reports whether the sandbox has anything under this name.
func (o *Observer) shown(path string) bool {
	var stat unix.Stat_t
	return unix.Fstatat(o.Root, "."+path, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Mode != mounts.FilePlaceholder
}
