package paths

import (
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Home returns the directory that "~" stands for.
func Home() string {
	if home, err := os.UserHomeDir(); err == nil && filepath.IsAbs(home) {
		return Canonical(home)
	}
	return Homes()[0]
}

// Homes returns $HOME and then, if it differs, the account's own home directory.
// Changing $HOME must not uncover the keys in the real one.
func Homes() []string {
	var homes []string
	if home, err := os.UserHomeDir(); err == nil && filepath.IsAbs(home) {
		homes = append(homes, Canonical(home))
	}
	if account, err := user.Current(); err == nil && filepath.IsAbs(account.HomeDir) {
		homes = append(homes, Canonical(account.HomeDir))
	}
	if len(homes) == 0 {
		return []string{"/nonexistent"}
	}
	return slices.Compact(homes)
}

// XDG returns the directory in an XDG variable, or its default below home.
func XDG(variable, belowHome string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.ToSlash(dir)
	}
	return Join(Home(), belowHome)
}

// UsualStateDir returns where Cordon keeps its state when CORDON_HOME is not set.
func UsualStateDir() string {
	return Join(XDG("XDG_STATE_HOME", ".local/state"), "cordon")
}

// Umask does not use the syscall, which would change it for other threads. Without Linux's /proc it is 077.
func Umask() int {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "\nUmask:\t")
	if mask, err := strconv.ParseInt(rest[:min(len(rest), 4)], 8, 32); err == nil {
		return int(mask)
	}
	return 0o077
}
