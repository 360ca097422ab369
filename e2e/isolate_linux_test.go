package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	_ "github.com/cordon-run/cordon/internal/front/cli" // so that a change to cordon ends a cached pass
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// These tell the test in the namespace what was made for it outside.
const (
	cordonVariable  = "E2E_CORDON"
	modulesVariable = "E2E_MODULES"
)

// bin is the directory that cordon is built in, once for all tests.
var bin string

func TestMain(m *testing.M) {
	m.Run()
	if bin != "" {
		_ = os.RemoveAll(bin)
	}
}

var buildCordon = sync.OnceValue(func() (err error) {
	bin, err = os.MkdirTemp("/var/tmp", "cordon-test-")
	if err != nil {
		return err
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-o", bin, "../cmd/cordon", "../cmd/cordon-full")
	build.Env = append(os.Environ(), "CGO_ENABLED=0") // as shipped, which CI has compiled already
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
})

// isolated runs the test again in a network namespace, and is true only there.
func isolated(t *testing.T, a agent) bool {
	t.Helper()
	if os.Getenv(modulesVariable) != "" {
		raiseLoopback(t)
		return true
	}
	t.Parallel() // agents spend much of their time waiting
	fixture.Must(t, buildCordon())
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=8m", "-test.run=^"+strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^")+"$")
	cmd.Env = []string{"PATH=" + fixture.Path(), cordonVariable + "=" + bin + "/cordon", modulesVariable + "=" + install(t, a.pkg)}
	cmd.SysProcAttr = asUser(0)
	cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWNET
	out := run(t, cmd)
	if !strings.Contains(out, "--- PASS: "+t.Name()) {
		t.Fatal("the test did not run in the namespace")
	}
	t.Log(out)
	return false
}

func asUser(id int) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER, Pdeathsig: syscall.SIGKILL,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: id, HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: id, HostID: os.Getgid(), Size: 1}},
	}
}

func raiseLoopback(t *testing.T) {
	t.Helper()
	links, err := net.Interfaces()
	fixture.Must(t, err)
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 {
			t.Fatalf("%s is up, so this is not a new network namespace", link.Name)
		}
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	fixture.Must(t, err)
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	fixture.Must(t, err)
	request.SetUint16(unix.IFF_UP)
	fixture.Must(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
}

// install returns the node_modules with a package. Its scripts are not run, as they would be outside the namespace.
func install(t *testing.T, pkg string) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	fixture.Must(t, err)
	dir := filepath.Join(cache, "cordon-ci", "agents", strings.ReplaceAll(pkg, "/", "+"))
	if _, err := os.Stat(dir); err != nil {
		fixture.Must(t, os.MkdirAll(filepath.Dir(dir), 0o755))
		partial := fixture.TempIn(t, filepath.Dir(dir))
		run(t, exec.CommandContext(t.Context(), "npm", "install", "--prefix", partial, "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock", pkg))
		if err := os.Rename(partial, dir); !os.IsExist(err) { // another test run was quicker
			fixture.Must(t, err)
		}
	}
	return dir + "/node_modules"
}

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}
