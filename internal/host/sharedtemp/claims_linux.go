package sharedtemp

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// Claims are the names in the host's /tmp that one session's agent has made with its own file tool. Its commands
// may change those. Nothing in a file says who made it, so the agent's hook reports each one.
//
// A claim is a symlink in the state directory, which has the name and leads to the sandbox's.
type Claims struct{ dir, sandbox string }

// ClaimsIn returns those of a sandbox.
func ClaimsIn(state, sandbox string) Claims {
	return Claims{dir: filepath.Join(state, "temp-claims"), sandbox: sandbox}
}

// Add takes a file that the agent has just written, and claims the top of its path if that was made for it.
// After a failure the file is read-only to commands, as any other.
func (c Claims) Add(host, file string) {
	below, inTemp := strings.CutPrefix(filepath.Clean(file), host+"/")
	if !inTemp {
		return
	}
	c.dropGone(host)
	name, _, _ := strings.Cut(below, "/")
	if !mayExport(name, false, true) || !wasMadeFor(host, below) {
		return
	}
	_ = os.Remove(filepath.Join(c.dir, name))
	c.take(name)
}

// Mention takes the model's own text of a command, from a hook that cannot count on being told of the agent's files.
// It notes the names of mktemp's there. A command cannot add one, as it can to the session's variables.
func (c Claims) Mention(host, text string) {
	if !strings.Contains(text, "tmp.") {
		return
	}
	mentions := c.mentions()
	mentions.dropGone(host)
	for _, name := range namesIn(text) {
		if isMktemps(name) && look(filepath.Join(host, name)).isUsers() {
			_ = os.Remove(filepath.Join(mentions.dir, name))
			mentions.take(name)
		}
	}
}

// mentions are kept as claims are, and allow no change.
func (c Claims) mentions() Claims {
	return Claims{dir: filepath.Join(filepath.Dir(c.dir), "temp-mentions"), sandbox: c.sandbox}
}

// take claims a name that no session has.
func (c Claims) take(name string) {
	_ = os.MkdirAll(c.dir, 0o700)
	_ = os.Symlink(c.sandbox, filepath.Join(c.dir, name))
}

// wasMadeFor decides whether a path in the host's /tmp is new from its top down, and holds only this file.
func wasMadeFor(host, below string) bool {
	file := filepath.Join(host, below)
	if paths.Canonical(file) != file || !look(file).isSoleFile() {
		return false
	}
	top := file
	for filepath.Dir(top) != host {
		top = filepath.Dir(top)
		if len(list(top)) != 1 {
			return false
		}
	}
	return isNew(top)
}

// isNew takes a file's word where the file system has no times of birth, since the agent has written all of it.
func isNew(path string) bool {
	const longestDelay = 30 * time.Second
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME|unix.STATX_TYPE, &stat) != nil {
		return false
	}
	if stat.Mask&unix.STATX_BTIME == 0 {
		return stat.Mode&unix.S_IFMT == unix.S_IFREG
	}
	return time.Since(time.Unix(stat.Btime.Sec, 0)) < longestDelay
}

// dropGone ends the claims, of any session, whose name is free again. Another program may take it next.
func (c Claims) dropGone(host string) {
	for _, name := range list(c.dir) {
		if paths.Absent(filepath.Join(host, name)) {
			_ = os.Remove(filepath.Join(c.dir, name))
		}
	}
}

// has reports whether a name is the sandbox's own.
func (c Claims) has(name string) bool {
	owner, err := os.Readlink(filepath.Join(c.dir, name))
	return err == nil && owner == c.sandbox
}

func (c Claims) names() []string {
	return slices.DeleteFunc(list(c.dir), func(name string) bool { return !c.has(name) })
}

// Release ends them all, when the session is over.
func (c Claims) Release() {
	for _, kind := range []Claims{c, c.mentions()} {
		for _, name := range kind.names() {
			_ = os.Remove(filepath.Join(kind.dir, name))
		}
	}
}
