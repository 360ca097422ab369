package winproc

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/windows"

	"github.com/cordon-run/cordon/internal/base/environ"
)

// The reasons for which a program cannot start.
var (
	ErrNotFound    = errors.New("command not found")
	ErrNotRunnable = errors.New("cannot be run")
)

var endings = []string{".com", ".exe", ".bat", ".cmd"}

// systemShell is never taken from a variable, which the caller of a run can set.
func systemShell() (string, error) {
	dir, err := windows.GetSystemDirectory()
	return filepath.Join(dir, "cmd.exe"), err
}

// find looks in the command's PATH. Unlike Windows it does not try the working directory first.
func find(name, dir, shell string, env []string) (string, error) {
	if strings.EqualFold(name, "cmd") || strings.EqualFold(name, "cmd.exe") {
		return shell, nil
	}
	folders := filepath.SplitList(environ.Get(env, "PATH"))
	if strings.ContainsAny(name, `/\:`) {
		folders = []string{"."}
	}
	var failure error
	for _, folder := range folders {
		if folder == "" {
			continue
		}
		path := from(from(dir, folder), name)
		for _, ending := range append([]string{""}, endings...) {
			if info, err := os.Stat(path + ending); err != nil || info.IsDir() {
				continue
			}
			// Any other ending could be a batch file's in disguise, such as ".bat.".
			if slices.Contains(endings, strings.ToLower(filepath.Ext(path+ending))) {
				return path + ending, nil
			}
			failure = ErrNotRunnable
		}
	}
	return "", cmp.Or(failure, ErrNotFound)
}

func from(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
