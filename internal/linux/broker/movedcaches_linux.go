package broker

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A MovedCache is one whose tool is pointed at a private directory.
type MovedCache struct {
	access.ToolCache
	// Private is that directory, as the command has it.
	Private string
}

// keptOnHost returns the host's path for a new name in a moved cache that is no cache, such as cargo's bin, or "".
// A tool's default settings count as new once anything changes them.
func (w *writes) keptOnHost(r *request, p *place) string {
	if p.Exists() && !p.Is(unix.S_IFLNK) && !w.isPrivateDefault(p) {
		return ""
	}
	if w.makesDefault(r, p) {
		return ""
	}
	for _, cache := range w.movedCaches {
		if host := w.rules().KeptFor(cache.ToolCache, cache.Private, p.Path); host != "" {
			return host
		}
	}
	return ""
}

// defaultsMaker returns the program that makes default settings at a path in a moved cache, or "".
func (w *writes) defaultsMaker(path string) string {
	for _, cache := range w.movedCaches {
		if cache.First == "" {
			continue
		}
		name, inside := strings.CutPrefix(path, cache.Private+"/")
		if inside && cache.HasDefault(name) {
			return cache.First
		}
	}
	return ""
}

func (w *writes) isPrivateDefault(p *place) bool {
	return p.Is(unix.S_IFREG) && w.defaultsMaker(p.Path) != ""
}

// makesDefault reports whether a call is a tool's making of its default settings, which nobody would miss.
func (w *writes) makesDefault(r *request, p *place) bool {
	if p.Exists() || !r.how.Has(unix.O_CREAT) {
		return false
	}
	maker := w.defaultsMaker(p.Path)
	return maker != "" && slices.Contains(r.Caller().Programs(), maker)
}

// keptLinkBeforeSlash is for a path such as bin/, which leads nowhere while bin is a symlink to a name that the host
// lacks. It returns that symlink, and nil for any other path.
func (w *writes) keptLinkBeforeSlash(r *request) *place {
	name, ok := r.Text(r.Path().Address)
	if !ok || !strings.HasSuffix(name, "/") {
		return nil
	}
	p := w.view.Resolve(&r.Request, r.Path().Dir, strings.TrimRight(name, "/"), false)
	if p == nil || w.keptOnHost(r, p) == "" {
		return nil
	}
	return p
}

// placeToMake returns where a call is to make the name p. What a tool installs or configures in a moved cache
// would be lost there, so it is judged and made as the host's. The place is nil if the answer settles the call.
func (w *writes) placeToMake(r *request, p *place) (*place, answer) {
	path := w.keptOnHost(r, p)
	if path == "" || p.Is(unix.S_IFLNK) && !paths.Absent(path) {
		return w.reservedFor(r, p), proceed
	}
	host := &place{Path: path, Verdict: w.rules().At(path)}
	if !host.WritesHost() {
		return nil, w.deny(r, edit{place: host, change: guard.Create}, host.WriteRule())
	}
	if !r.mayActFor() {
		return nil, proceed
	}
	w.makeWayTo(paths.Parent(path))
	if p.Is(unix.S_IFREG) {
		err := w.moveDefault(p, host)
		if err != nil {
			return nil, answerFor(err)
		}
	}
	host = w.resolve(r, path, false)
	dir, err := w.view.Open(paths.Parent(p.Path), unix.O_DIRECTORY)
	if err != nil {
		return nil, answerFor(err)
	}
	defer unix.Close(dir)
	if host == nil {
		return nil, answer(unix.ENOENT)
	}
	_ = unix.Symlinkat(path, dir, filepath.Base(p.Path)) // it may be there already
	w.fastPath.Invalidate(r.Now)
	return host, proceed
}

// moveDefault takes private default settings to their granted place, so that the change to them is made there.
func (w *writes) moveDefault(private, host *place) error {
	content, err := w.view.ReadFile(private.Path, maxDraft)
	if err != nil {
		return err
	}
	w.beforeChange(host)
	outcome := w.inHostDir(host.Path, func(dir int, name string) error {
		fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), name)
		_, err = file.Write(content)
		return errors.Join(err, file.Close())
	})
	if outcome != succeed && outcome != answer(unix.EEXIST) {
		return unix.Errno(outcome)
	}
	dir, err := w.view.Open(paths.Parent(private.Path), unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return unlink(dir, filepath.Base(private.Path), false)
}

// makeWayTo makes the host's directories that lead to a granted name.
func (w *writes) makeWayTo(dir string) {
	if !paths.Absent(dir) || !w.rules().LeadsToEntry(dir) {
		return
	}
	w.makeWayTo(paths.Parent(dir))
	w.inHostDir(dir, func(parent int, name string) error { return unix.Mkdirat(parent, name, 0o755) })
}

// inPrivateCacheDir reports whether a new name's directory is in a cache's private layer, where the host may lack it.
func (w *writes) inPrivateCacheDir(e edit) bool {
	dir := paths.Parent(e.Path)
	if e.change != guard.Create || w.rules().At(dir).Store != access.Cache || !paths.Absent(dir) {
		return false
	}
	fd, err := w.view.Open(dir, unix.O_DIRECTORY)
	if err != nil {
		return false
	}
	_ = unix.Close(fd)
	return true
}
