package statedir

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/cordon-run/cordon/internal/base/paths"
)

const (
	// SandboxTempPrefix starts the name of a lasting sandbox's directory in the host's /tmp.
	SandboxTempPrefix = "cordon-sandbox-"
	// tempLink is the symlink by which a sandbox remembers that directory.
	tempLink = "temp"
	// leftDir has such a symlink for each sandbox that has ended, and whose files the host still shows.
	leftDir = "left-temp"
)

// TempIn returns the sandbox's own directory below one of the host's, and makes it if it is not there.
func (l *Lasting) TempIn(hostTemp string) (_ string, err error) {
	l.temp, err = l.findOrMakeTemp(hostTemp)
	return l.temp, err
}

func (l *Lasting) findOrMakeTemp(hostTemp string) (string, error) {
	if temp := tempOf(l.kept); temp != "" {
		return temp, nil
	}
	if temp := l.inheritTemp(); temp != "" {
		return temp, nil
	}
	top, err := os.MkdirTemp(hostTemp, SandboxTempPrefix)
	if err != nil {
		return "", err
	}
	// One further down, as a command can open up the mode of its temp directory.
	temp := filepath.Join(top, "tmp")
	if err := os.Mkdir(temp, 0o700); err != nil {
		return "", err
	}
	link := filepath.Join(l.kept, tempLink)
	_ = os.Remove(link) // it is there if the host has emptied its /tmp
	return temp, os.Symlink(temp, link)
}

// leftPrefix returns how the paths in leftDir start for the workspace of a resumable sandbox's directory.
func leftPrefix(kept string) (prefix string, resumable bool) {
	_, workspace, _ := strings.Cut(filepath.Base(kept), "@")
	state := filepath.Dir(filepath.Dir(kept))
	return filepath.Join(state, leftDir, workspace+"-"), filepath.Base(filepath.Dir(kept)) == resumableDir
}

// inheritTemp takes over what an earlier sandbox of the workspace has left, so that commands can change it again.
func (l *Lasting) inheritTemp() string {
	prefix, resumable := leftPrefix(l.kept)
	if !resumable {
		return ""
	}
	links, _ := filepath.Glob(paths.QuoteGlob(prefix) + "*")
	for _, link := range links {
		if os.Rename(link, filepath.Join(l.kept, tempLink)) != nil {
			continue // another sandbox was first
		}
		if temp := tempOf(l.kept); temp != "" {
			keepExported(temp)
			return temp
		}
	}
	return ""
}

// Temp returns that directory if it has been made, or else "".
func (l *Lasting) Temp() string { return tempOf(l.kept) }

// tempOf returns the directory that TempIn has made, or "".
func tempOf(kept string) string {
	temp, err := os.Readlink(filepath.Join(kept, tempLink))
	if err != nil || !isSandboxTemp(temp) {
		return ""
	}
	return temp
}

// isSandboxTemp looks again, as anyone can take such a directory's name once it has gone.
func isSandboxTemp(temp string) bool {
	if paths.Canonical(temp) != temp || !paths.IsDir(temp) {
		return false
	}
	top := filepath.Dir(temp)
	return paths.Owned(top) && strings.HasPrefix(filepath.Base(top), SandboxTempPrefix)
}

func discardTemp(temp string) {
	if !keepExported(temp) {
		_, _ = removeTree(filepath.Dir(temp)) // the host clears what is left
	}
}

// removeWithTemp removes a sandbox's directory and its /tmp, except for what has a name in the host's.
func removeWithTemp(dir string) error {
	temp := tempOf(dir)
	prefix, resumable := leftPrefix(dir)
	switch {
	case temp == "":
	case resumable && keepExported(temp):
		_ = os.MkdirAll(filepath.Dir(prefix), 0o700) // without the symlink, no sandbox inherits it
		_ = os.Rename(filepath.Join(dir, tempLink), prefix+filepath.Base(filepath.Dir(temp)))
	default:
		discardTemp(temp)
	}
	_, err := removeTree(dir)
	return err
}

// AsDirectory returns the target for a symlink that leads nowhere once a file has taken the directory's place.
func AsDirectory(dir string) string { return dir + "/." }

// LeadsTo reports whether link is such a symlink to dir.
func LeadsTo(link, dir string) bool {
	target, err := os.Readlink(link)
	return err == nil && target == AsDirectory(dir)
}

// keepExported removes the rest of a sandbox's /tmp, and reports whether anything is left.
func keepExported(temp string) (kept bool) {
	host := filepath.Dir(filepath.Dir(temp))
	_ = os.Chmod(temp, 0o700) // a command may have closed it
	root, err := os.OpenRoot(temp)
	if err != nil {
		return false
	}
	defer root.Close()
	entries, _ := os.ReadDir(temp)
	for _, entry := range entries {
		exported, own := filepath.Join(host, entry.Name()), filepath.Join(temp, entry.Name())
		if entry.IsDir() && LeadsTo(exported, own) || isSameFile(own, exported) {
			kept = true
			continue
		}
		if LeadsTo(exported, own) {
			_ = os.Remove(exported)
		}
		_, _ = RemoveIn(root, entry.Name()) // the host clears what is left
	}
	return kept
}

func isSameFile(a, b string) bool {
	first, err := os.Lstat(a)
	if err != nil {
		return false
	}
	second, err := os.Lstat(b)
	return err == nil && os.SameFile(first, second)
}
