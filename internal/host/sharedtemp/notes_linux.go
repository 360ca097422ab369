package sharedtemp

import (
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// toolPrefixes start the names of what tools keep for themselves.
var toolPrefixes = []string{"hsperfdata_", "go-build", "pytest-of-", "jest_", "tsx-", "cordon-"}

// Notes comes after a command. It says once where the agent's own tools find what has not passed to the host.
func (t *Temp) Notes() (notes []string) {
	const most = 3
	t.mu.Lock()
	defer t.mu.Unlock()
	names := list(t.own)
	told := map[string]bool{}
	for _, name := range names[:min(len(names), maxNames)] {
		told[name] = t.told[name]
		if !told[name] && len(notes) < most && t.isMissed(name) {
			told[name] = true
			notes = append(notes, t.noteOf(name))
		}
	}
	t.told = told
	return notes
}

// isMissed reports whether the agent may look on the host for what only the sandbox has.
func (t *Temp) isMissed(name string) bool {
	if _, exported := t.exported[name]; exported || isWorkingFile(name) {
		return false
	}
	if !t.named[name] && isToolsOwn(name) {
		return false
	}
	path := filepath.Join(t.own, name)
	if look(path).is(unix.S_IFDIR) && t.offered[name] {
		return false // it may hold only mount points
	}
	return look(path).isUsers() && t.hasContent(name)
}

func isToolsOwn(name string) bool {
	starts := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return isClosed(name) || strings.Contains(name, "cache") || slices.ContainsFunc(toolPrefixes, starts)
}

func (t *Temp) noteOf(name string) string {
	hostPath, ownPath := filepath.Join(t.host, name), filepath.Join(t.own, name)
	outside := "is not there"
	if look(hostPath).Ino != 0 {
		outside = "is another file"
	}
	return "for your other tools and the user, " + textfmt.Word(hostPath) + " " + outside +
		"; the command's is at " + textfmt.Word(ownPath) + " until the session ends"
}
