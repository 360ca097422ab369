package broker

import (
	"bytes"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// The files from which git takes a linked worktree's or a nested repository's settings cannot
// be judged when they are opened either. Their drafts are vetted: one reaches the host once it is closed,
// and only if the guard accepts its content.

// vettedFor returns the draft for an open of such a file, or nil.
func (ds *drafts) vettedFor(r *request, e edit) *draft {
	if d := ds.at(e.Path); d != nil {
		return d
	}
	var original []byte
	if e.Exists() {
		content, ok := ds.read(e.Path)
		if !ok {
			return nil
		}
		original = content
	}
	d := ds.add(r, e, original, [][]byte{original})
	if d == nil {
		return nil
	}
	d.accepts = func(content []byte) bool {
		return len(content) <= gitrepo.MaxConfig && ds.guard.MayPublish(e.Path, original, content)
	}
	if !e.Exists() {
		d.remake(r)
	}
	ds.checkouts.activity.begin(r)
	return d
}

func (d *draft) isVetted() bool { return d.accepts != nil }

// mayBeAccepted passes over a line that is not whole yet.
func (d *draft) mayBeAccepted(content []byte) bool {
	return d.isVetted() && (!bytes.HasSuffix(content, []byte("\n")) || d.accepts(content))
}

// publish gives the host a vetted draft, and reports whether that is done with.
func (ds *drafts) publish(d *draft) (done bool) {
	if d.unchanged() {
		return true
	}
	// The command may still have the file open, so what is judged and written is this copy.
	content := d.content()
	if !d.accepts(content) && !ds.granted(d) {
		return false
	}
	ds.guard.Arm()
	ds.beforeChange(d.edit.place)
	if ds.guard.Publish(d.edit.Path, d.mode()&0o777|unix.S_IRUSR, content) != nil {
		return false
	}
	ds.giveTimes(d.edit.Path, d.stat())
	return true
}

// giveTimes gives a published file the times that the command has set, as cp -p and tar do.
func (s *sandbox) giveTimes(path string, like unix.Stat_t) {
	s.inHostDir(path, func(dir int, name string) error {
		return unix.UtimesNanoAt(dir, name, []unix.Timespec{like.Atim, like.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
	})
}
