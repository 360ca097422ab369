package fileview

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// Locate resolves one of a call's paths. It returns nil if the kernel will fail the
// call by itself, if the file has no name, or if it sets the request's Lost.
func (v *View) Locate(r *notify.Request, arg notify.PathArg, follow bool) *Place {
	if arg.Address == 0 {
		return v.Resolve(r, arg.Dir, "", false)
	}
	name, ok := r.Text(arg.Address)
	if !ok || name == "" && !r.HasAT(unix.AT_EMPTY_PATH) {
		return nil
	}
	return v.Resolve(r, arg.Dir, name, follow && name != "")
}

// Resolve is Locate for a name that has been read already. dir is a descriptor of the caller's.
func (v *View) Resolve(r *notify.Request, dir int, name string, follow bool) *Place {
	if v.chrooted && r.Root == "/" {
		r.Root = r.Follow(unix.AT_FDCWD, r.Caller().Proc("root"))
		if r.Root == "" {
			return nil
		}
	}
	start, rest, relative := r.Root, name, !strings.HasPrefix(name, "/")
	if relative {
		start, rest = r.StartOf(dir, name)
		if start == "" {
			return nil
		}
	}
	p := v.direct(start, rest, follow)
	if p == nil {
		p = v.walk(r, start, rest, follow)
	}
	if p == nil {
		return nil
	}
	p.EndsInSlash = p.EndsInSlash || strings.HasSuffix(name, "/")
	if p.EndsInSlash && p.Exists() && !p.Is(unix.S_IFDIR) {
		r.NotDir = p.Seen() && !p.Is(unix.S_IFLNK)
		return nil
	}
	p.HostFile, p.HostDir = v.HostName(p.Path), v.HostName(paths.Parent(p.Path))
	p.Spelling = name
	if relative {
		p.Start, p.StartFD = start, dir
	}
	// The C library changes an open file's mode by this name.
	if fd, ok := OwnDescriptor(name); ok && follow {
		p.Start, p.StartFD = p.Path, fd
	}
	return p
}

// OwnDescriptor parses /proc/self/fd/N.
func OwnDescriptor(path string) (fd int, ok bool) {
	number, ok := strings.CutPrefix(path, "/proc/self/fd/")
	if !ok {
		return 0, false
	}
	fd, err := strconv.Atoi(number)
	return fd, err == nil
}

// direct settles the usual case, a path with no symlinks, in one lookup. It returns nil for any other.
func (v *View) direct(start, name string, follow bool) *Place {
	if strings.Contains(name, "..") || strings.HasSuffix(name, "/.") {
		return nil
	}
	p := &Place{Path: filepath.Join(start, name)}
	p.Verdict = v.rules.At(p.Path)
	if !p.Read || !v.tier.LookupSuffices(p.Verdict) {
		return nil
	}
	if p.ShowsHost() && v.cached() && p.Path != "/" {
		return v.inOpenDir(p, follow)
	}
	if p.Rule == cordon.RuleHostTemp && v.cached() && paths.Parent(p.Path) != "/" {
		return v.inOpenTempDir(p, follow)
	}
	flags := uint64(unix.O_NOFOLLOW)
	if follow {
		flags = 0
	}
	fd, err := v.Open(p.Path, flags)
	if errors.Is(err, unix.ENOENT) && p.ShowsHost() {
		return p
	}
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	if unix.Fstat(fd, &p.Stat) != nil || p.Stat.Mode == mounts.FilePlaceholder {
		return nil
	}
	return p
}

func (v *View) inOpenDir(p *Place, follow bool) *Place {
	dir, err := v.dirs.get(paths.Parent(p.Path), v.Open)
	if err == nil {
		err = unix.Fstatat(dir, filepath.Base(p.Path), &p.Stat, unix.AT_SYMLINK_NOFOLLOW)
		p.FreeName = errors.Is(err, unix.ENOENT)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return nil
	}
	if follow && p.Is(unix.S_IFLNK) || p.Stat.Mode == mounts.FilePlaceholder {
		return nil
	}
	p.AsOnHost = true
	return p
}

// inOpenTempDir is inOpenDir for the private /tmp, where the host may have what the sandbox has not.
func (v *View) inOpenTempDir(p *Place, follow bool) *Place {
	if v.inOpenDir(p, follow) == nil {
		return nil
	}
	p.AsOnHost = false
	if p.Exists() || p.FreeName && paths.Absent(p.Path) {
		return p
	}
	return nil
}

// walk follows a path one name at a time, as the kernel does.
func (v *View) walk(r *notify.Request, at, rest string, follow bool) *Place {
	var p *Place
	detour, endsInSlash := "", false
	for links := 0; rest != ""; {
		var name, target string
		name, rest, _ = strings.Cut(rest, "/")
		rest = strings.TrimLeft(rest, "/")
		if name == "" {
			continue
		}
		if p != nil && !p.Is(unix.S_IFDIR) {
			r.NotDir = p.Exists() && !p.Unseen && detour == ""
			return nil
		}
		if name == ".." && at == r.Root {
			name = "."
		}
		p, target = v.look(r, filepath.Join(at, name))
		if p == nil {
			return nil
		}
		if !p.Is(unix.S_IFLNK) || rest == "" && !follow {
			at = p.Path
			continue
		}
		links++
		if links > paths.MaxLinks || target == "" {
			return nil
		}
		if p.Unseen && detour == "" {
			detour = filepath.Join(p.Path, rest)
		}
		if paths.Within(at, "/proc") && target[0] == '/' {
			at = "/" // those symlinks are read from outside any chroot
		} else if target[0] == '/' {
			at = r.Root
		}
		endsInSlash = endsInSlash || rest == "" && strings.HasSuffix(target, "/")
		p, rest = nil, target+"/"+rest
	}
	if p == nil {
		p, _ = v.look(r, at)
	}
	if p != nil {
		p.Detour, p.EndsInSlash = detour, endsInSlash
	}
	return p
}

// look finds one file, in the sandbox or else on the host, and a symlink's target.
// It returns nil where the user cannot look.
func (v *View) look(r *notify.Request, path string) (p *Place, target string) {
	inProc := paths.Within(path, "/proc")
	r.InProc = r.InProc || inProc
	if fd, ok := OwnDescriptor(path); ok {
		return &Place{Path: path, Verdict: v.rules.At(path), Stat: unix.Stat_t{Mode: unix.S_IFLNK}}, r.PathOf(fd)
	}
	if path == "/proc/thread-self" {
		path = "/proc/self"
	}
	p = &Place{Path: path, Verdict: v.rules.At(path)}
	dir, name := v.at(path)
	if paths.Within(path, "/proc/self") {
		dir, name = unix.AT_FDCWD, r.Caller().Proc(path[len("/proc/self"):])
	}
	var err error = unix.ENOENT
	if p.Read {
		err = unix.Fstatat(dir, name, &p.Stat, unix.AT_SYMLINK_NOFOLLOW)
	}
	missing := errors.Is(err, unix.ENOENT) || p.Stat.Mode == mounts.FilePlaceholder
	if missing && !p.ShowsHost() && !inProc {
		dir, name = unix.AT_FDCWD, path
		err = lookOnHost(p)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		// The caller may be past a closed directory already, or deeper than a path can say.
		if p.WritesHost() || inProc {
			r.Lost = err
		}
		return nil, ""
	}
	if p.Rule == cordon.RuleDevice && !inProc && p.Exists() {
		p.Unseen = v.tier.HidesDevice(p)
	}
	if !p.Is(unix.S_IFLNK) {
		return p, ""
	}
	if inProc && paths.Parent(path) != "/proc" {
		target = r.Follow(dir, name)
	} else {
		target, _ = r.Readlink(dir, name)
	}
	// A symlink on the way to a listed place is made anew in the sandbox.
	p.Unseen = p.Unseen && !v.Shows(path)
	return p, target
}

// lookOnHost is for a name that the sandbox does not have.
func lookOnHost(p *Place) error {
	p.Stat = unix.Stat_t{}
	err := unix.Lstat(p.Path, &p.Stat)
	p.Unseen = err == nil
	if p.Read {
		return nil // the host's name may be anything where the sandbox has a directory of its own
	}
	return err
}
