package mounts

import (
	"path"
	"runtime"
	"slices"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Cover mounts over each file that the host has made or replaced since: a mount
// goes with the file that it was on.
func (v *View) Cover() { v.coverWhere(func(Step) bool { return true }) }

func (v *View) coverWhere(due func(Step) bool) {
	v.covering.Lock()
	defer v.covering.Unlock()
	for _, step := range v.plan.Covers {
		if !due(step) || !v.isBare(step.Target) {
			continue
		}
		if source, err := v.source(step); err == nil {
			_ = v.apply(step, source) // tried again at the next call
		}
	}
}

// isBare reports whether there is a file at path, with no mount on it.
func (v *View) isBare(path string) bool {
	var stat unix.Statx_t
	err := unix.Statx(v.Root, "."+path, unix.AT_SYMLINK_NOFOLLOW, 0, &stat)
	return err == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0
}

// KeepCovering calls Cover from time to time, and covers a hidden place as soon as the kernel
// says that a name was made beside it. It never returns.
func (v *View) KeepCovering() {
	const settle, interval = 3 * time.Millisecond, 50 * time.Millisecond
	time.Sleep(settle) // the shortest commands are over by then
	runtime.LockOSThread()
	w := newWatcher(v)
	w.watchAbove(isHide)
	for {
		if v.resting.Load() {
			w.coverOnNews()
		}
		v.Cover()
		for deadline := time.Now().Add(interval); w.await(deadline); {
			v.coverWhere(isHide)
			// A directory on the way to a hidden place may be new.
			if w.watchAbove(isHide) {
				v.coverWhere(isHide)
			}
		}
	}
}

// Rest makes KeepCovering wait for the kernel's word on protected places too, for processes that may idle for hours.
func (v *View) Rest() { v.resting.Store(true) }

// coverOnNews never returns. The regular calls remain for the places that cannot be watched.
func (w *watcher) coverOnNews() {
	const interval, gap = 2 * time.Second, time.Millisecond
	for {
		w.watchAbove(func(Step) bool { return true })
		w.view.Cover()
		time.Sleep(gap) // a build makes many names
		w.await(time.Now().Add(interval))
	}
}

// within is that of package paths, whose import would delay the init process's start.
func within(path, dir string) bool { return dir == "/" || strings.HasPrefix(path+"/", dir+"/") }

func isHide(step Step) bool { return step.Kind == Hide }

// A watcher hears of new names through dnotify, since closing an inotify instance takes milliseconds.
// The signals go to the thread that made it.
type watcher struct {
	view    *View
	signals unix.Sigset_t
	// watched has each directory that was there, even if it could not be watched.
	watched map[string]bool
}

func newWatcher(v *View) *watcher {
	w := &watcher{view: v, watched: map[string]bool{}}
	w.signals.Val[0] = 1 << (unix.SIGIO - 1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &w.signals, nil) // fails only for a bad argument
	return w
}

// watchAbove watches the nearest directory above each of these places, and reports whether any is new.
func (w *watcher) watchAbove(due func(Step) bool) (added bool) {
	w.view.covering.Lock()
	defer w.view.covering.Unlock()
	missing := map[string]bool{}
	for _, step := range w.view.plan.Covers {
		for dir := path.Dir(step.Target); due(step) && !w.watched[dir] && !missing[dir]; dir = path.Dir(dir) {
			missing[dir] = !w.watch(dir)
			w.watched[dir] = !missing[dir]
			if w.watched[dir] {
				added = true
				break
			}
		}
	}
	return added
}

// watch returns false if there is no such directory. The descriptor stays open until the process ends.
func (w *watcher) watch(dir string) bool {
	// An overlay hears nothing of the host's changes, and a watch would delay its end.
	inOverlay := func(step Step) bool { return step.Kind == Overlay && within(dir, step.Target) }
	if slices.ContainsFunc(w.view.plan.Steps, inOverlay) || slices.ContainsFunc(w.view.plan.Layers, inOverlay) {
		return true
	}
	fd, err := unix.Openat(w.view.Root, "."+dir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err != unix.ENOENT
	}
	const ownerIsThread, created, everyTime = 0, 0x4, 0x80000000
	owner := struct{ kind, id int32 }{ownerIsThread, int32(unix.Gettid())}
	_, _, errno := unix.Syscall(unix.SYS_FCNTL, uintptr(fd), unix.F_SETOWN_EX, uintptr(unsafe.Pointer(&owner)))
	if errno == 0 {
		// A rename counts as making its new name. Without dnotify in the kernel, the regular calls remain.
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_NOTIFY, created|everyTime)
	}
	return true
}

// await reports whether a name was made before the deadline.
func (w *watcher) await(deadline time.Time) bool {
	const maskSize = 8
	left := time.Until(deadline)
	if left <= 0 {
		return false
	}
	timeout := unix.NsecToTimespec(left.Nanoseconds())
	_, _, errno := unix.Syscall6(unix.SYS_RT_SIGTIMEDWAIT,
		uintptr(unsafe.Pointer(&w.signals)), 0, uintptr(unsafe.Pointer(&timeout)), maskSize, 0, 0)
	return errno == 0
}
