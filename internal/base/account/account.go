// Package account answers questions about whoever asks for a run: their home directory, environment and umask.
// Code on a run's path asks here and not the process, which may serve callers with other environments.
package account

import (
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// An Account reads a [cordon.Host]. The zero value reads this process.
type Account struct{ host *cordon.Host }

// Of returns the account of a host, or this process's for nil.
func Of(host *cordon.Host) Account { return Account{host} }

// Process returns this process's account. It is for front ends, whose process is the caller.
func Process() Account { return Account{} }

// Environ returns a copy of the whole environment.
func (a Account) Environ() []string {
	if a.host == nil {
		return os.Environ()
	}
	return slices.Clone(a.host.Env)
}

// LookupEnv returns a variable, and whether it is set.
func (a Account) LookupEnv(name string) (string, bool) {
	if a.host == nil {
		return os.LookupEnv(name)
	}
	return environ.Lookup(a.host.Env, name)
}

// Getenv returns a variable, or "".
func (a Account) Getenv(name string) string {
	value, _ := a.LookupEnv(name)
	return value
}

// Home returns the directory that "~" stands for.
func (a Account) Home() string {
	if home := a.namedHome(); home != "" {
		return home
	}
	return a.Homes()[0]
}

// Homes returns $HOME and then, if it differs, the user's own home directory.
// Changing $HOME must not uncover the keys in the real one.
func (a Account) Homes() []string {
	var homes []string
	if home := a.namedHome(); home != "" {
		homes = append(homes, home)
	}
	if current, err := user.Current(); err == nil && filepath.IsAbs(current.HomeDir) {
		homes = append(homes, paths.Canonical(current.HomeDir))
	}
	if len(homes) == 0 {
		return []string{"/nonexistent"}
	}
	return slices.Compact(homes)
}

// namedHome returns the home directory that the environment names, or "".
func (a Account) namedHome() string {
	variable := "HOME"
	if runtime.GOOS == "windows" {
		variable = "USERPROFILE"
	}
	home := a.Getenv(variable)
	if !filepath.IsAbs(home) {
		return ""
	}
	return paths.Canonical(home)
}

// ConfigDir returns $XDG_CONFIG_HOME, or its default.
func (a Account) ConfigDir() string { return a.xdg("XDG_CONFIG_HOME", ".config") }

// UsualStateDir returns where Cordon keeps its state when CORDON_HOME is not set.
func (a Account) UsualStateDir() string {
	return paths.Join(a.xdg("XDG_STATE_HOME", ".local/state"), "cordon")
}

func (a Account) xdg(variable, belowHome string) string {
	if dir := a.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.ToSlash(dir)
	}
	return paths.Join(a.Home(), belowHome)
}

// Umask does not use the syscall, which would change it for other threads.
// Without Linux's /proc, a process's is taken to be 077.
func (a Account) Umask() fs.FileMode {
	if a.host != nil {
		return a.host.Umask.Perm()
	}
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "\nUmask:\t")
	mask, err := strconv.ParseUint(rest[:min(len(rest), 4)], 8, 32)
	if err != nil {
		return 0o077
	}
	return fs.FileMode(mask)
}
