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
)

// TempIn returns the sandbox's own directory below one of the host's, and makes it if it is not there.
func (l *Lasting) TempIn(hostTemp string) (string, error) {
	if temp := tempOf(l.kept); temp != "" {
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

// Temp returns that directory if it has been made, or else "".
func (l *Lasting) Temp() string { return tempOf(l.kept) }

// tempOf returns the directory that TempIn has made, or "". Anyone can take its name once it has gone.
func tempOf(kept string) string {
	temp, err := os.Readlink(filepath.Join(kept, tempLink))
	if err != nil || paths.Canonical(temp) != temp || !paths.IsDir(temp) {
		return ""
	}
	top := filepath.Dir(temp)
	if !paths.Owned(top) || !strings.HasPrefix(filepath.Base(top), SandboxTempPrefix) {
		return ""
	}
	return temp
}

// removeWithTemp removes a sandbox's directory, and all that the sandbox has in the host's /tmp.
func removeWithTemp(dir string) error {
	if temp := tempOf(dir); temp != "" {
		removeExported(temp)
		_, _ = removeTree(filepath.Dir(temp)) // the host clears what is left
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

// removeExported takes away the names that a sandbox's files have been given in the host's /tmp.
func removeExported(temp string) {
	host := filepath.Dir(filepath.Dir(temp))
	entries, _ := os.ReadDir(host)
	for _, entry := range entries {
		exported, own := filepath.Join(host, entry.Name()), filepath.Join(temp, entry.Name())
		if entry.Type() == os.ModeSymlink && LeadsTo(exported, own) || isSameFile(own, exported) {
			_ = os.Remove(exported)
		}
	}
}

func isSameFile(a, b string) bool {
	first, err := os.Lstat(a)
	if err != nil {
		return false
	}
	second, err := os.Lstat(b)
	return err == nil && os.SameFile(first, second)
}
