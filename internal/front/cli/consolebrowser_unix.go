//go:build unix

package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
)

// systemPath stands in for PATH, which may have a directory that commands can write, such as .venv/bin.
const systemPath = "/usr/bin:/bin:/usr/sbin:/sbin:/snap/bin:/run/current-system/sw/bin"

// openInBrowser does nothing where there is no desktop. The link is printed either way.
func openInBrowser(file string) {
	program := browserProgram()
	if program == "" {
		return
	}
	cmd := exec.Command(program, file) //nolint:noctx // the browser outlives the console
	cmd.Dir, cmd.Env = "/", append(os.Environ(), "PATH="+systemPath)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // or Ctrl-C would end it
	if cmd.Start() == nil {
		go cmd.Wait() //nolint:errcheck // the link is printed
	}
}

func browserProgram() string {
	names := []string{os.Getenv("BROWSER")}
	switch {
	case runtime.GOOS == "darwin":
		names = append(names, "open")
	case os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != "":
		names = append(names, "xdg-open")
	case !filepath.IsAbs(names[0]):
		return ""
	}
	for _, name := range names {
		for _, dir := range filepath.SplitList(systemPath) {
			if filepath.IsAbs(name) {
				dir = "/"
			}
			if program, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				return program
			}
		}
	}
	return ""
}
