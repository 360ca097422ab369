package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// The sandbox's /dev gets a device node of the host's when a command first examines that, which tells it no more
// than /sys does. The mount keeps the node from being opened, and to the broker it stays unseen.

func (t *namespaceTier) HidesDevice(p *place) bool { return p.Unseen || t.shownDevices[p.Path] }

func (t *namespaceTier) LookupSuffices(v access.Verdict) bool {
	return v.Rule != cordon.RuleDevice || len(t.shownDevices) == 0
}

// showDevice mounts the device that a call examines, with the symlinks on the way to it.
func (t *namespaceTier) showDevice(r *request, p *place) (shown bool) {
	if p.Rule != cordon.RuleDevice || p.Seen() {
		return false
	}
	for range paths.MaxLinks {
		missing := t.missingForDevice(t.locate(r, true))
		if missing == "" || t.addDevice(missing) != nil {
			break
		}
		shown = true
	}
	return shown
}

// missingForDevice returns the first name that the sandbox lacks on the way to a device of the host, or "".
func (t *namespaceTier) missingForDevice(p *place) string {
	if p == nil || !t.mayShow(p.Path) {
		return ""
	}
	if !p.Is(unix.S_IFCHR) && !p.Is(unix.S_IFBLK) {
		return ""
	}
	missing := p.Path
	if p.Detour != "" {
		missing = firstSymlink(p.Detour)
	}
	if !t.mayShow(missing) || t.view.Shows(missing) {
		return ""
	}
	return missing
}

// mayShow is false for what the policy hides, and for terminals, whose numbers are the sandbox's to give out.
func (t *namespaceTier) mayShow(path string) bool {
	if !paths.Within(path, "/dev") || paths.Within(path, "/dev/pts") {
		return false
	}
	return t.rules().At(path).Rule == cordon.RuleDevice
}

// firstSymlink returns the shortest part of a path that is a symlink on the host, or "".
func firstSymlink(path string) (link string) {
	for ; path != "/"; path = paths.Parent(path) {
		if paths.StampOf(path).Is(unix.S_IFLNK) {
			link = path
		}
	}
	return link
}

// addDevice also counts the directories that it takes as unseen, since they lack the rest of the host's.
func (t *namespaceTier) addDevice(path string) error {
	for name := path; name != "/dev" && !t.view.Shows(name); name = paths.Parent(name) {
		t.shownDevices[name] = true
	}
	return t.config.ShowDevice(path)
}
