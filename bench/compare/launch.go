//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	// rootVariable names the throw-away folder, and tells the program that it is the one to measure.
	rootVariable = "CORDON_COMPARE_ROOT"
	nobody       = 65534
)

// launch fills a throw-away folder, and starts this program again in it as an ordinary user.
func launch(ctx context.Context, o options) error {
	// Not in /tmp, which each sandbox treats in its own way.
	root, err := os.MkdirTemp("/var/tmp", "cordon-compare-")
	if err != nil {
		return err
	}
	defer func() {
		// Overlays leave folders with no permissions. Files may be links into the cache, and stay as they are.
		const remove = `find "$1" -type d ! -perm -700 -exec chmod 700 {} \; ; rm -rf "$1"`
		_, err := host(context.WithoutCancel(ctx), remove, root)
		if err != nil {
			log.Print(err)
		}
	}()
	if err := install(ctx, root, o); err != nil {
		return err
	}
	path, err := host(ctx, `node=$(command -v node); echo "$(go env GOROOT)/bin:${node%/*}:/usr/bin:/bin"`)
	if err != nil {
		return err
	}
	commit, _ := host(ctx, "git describe --always --dirty")
	cmd := exec.CommandContext(ctx, root+"/bin/compare", os.Args[1:]...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Dir, cmd.Stdout, cmd.Stderr = root, os.Stdout, os.Stderr
	cmd.Env = []string{
		"HOME=" + root + "/home",
		"TMPDIR=" + root + "/tmp",
		"PATH=" + path,
		"LANG=C.UTF-8",
		rootVariable + "=" + root,
		commitVariable + "=" + commit,
	}
	if os.Getuid() == 0 {
		const handOver = `chown "$2:$2" "$1" && chown -R "$2:$2" "$1/home" "$1/tmp" "$1/bin"`
		_, err = host(ctx, handOver, root, fmt.Sprint(nobody))
		if err != nil {
			return err
		}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	if err := cmd.Run(); err != nil || o.chart == "" {
		return err
	}
	svg, err := os.ReadFile(root + "/" + chartFile)
	if err != nil {
		return err
	}
	return os.WriteFile(o.chart, svg, 0o644)
}

// install copies from the cache, which the ordinary user may be unable to reach.
func install(ctx context.Context, root string, o options) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	cache = filepath.Join(cache, "cordon-compare")
	self, err := os.Executable()
	if err != nil {
		return err
	}
	log.Print("building")
	const build = `mkdir -p "$1/bin" "$1/home/.cache" "$1/tmp" "$3"; cp "$2" "$1/bin/compare"
		CGO_ENABLED=0 go build -o "$1/bin/" github.com/cordon-run/cordon/cmd/...`
	_, err = host(ctx, build, root, self, cache)
	if err != nil {
		return err
	}
	for _, name := range o.peers {
		err = installPackages(ctx, peers[name].packages, cache, root+"/"+name)
		if err != nil {
			return err
		}
	}
	if o.has("work") || o.has("tasks") {
		// A developer's Go cache already has the standard library.
		const warm = `GOCACHE="$1" go test -run NONE unicode/utf16; cp -a "$1" "$2"`
		_, err = host(ctx, warm, cache+"/go-build", root+"/home/.cache/go-build")
	}
	return err
}

// installPackages asks npm only once for each set of versions.
func installPackages(ctx context.Context, packages []string, cache, target string) error {
	const script = `umask 022; kept=$1; target=$2; shift 2
		if [ ! -d "$kept" ]; then
			npm install --prefix "$kept.$$" --ignore-scripts --no-audit --no-fund --no-package-lock "$@"
			mv -T "$kept.$$" "$kept"
		fi
		cp -al "$kept" "$target" || { rm -rf "$target"; cp -a "$kept" "$target"; }`
	var names []string
	for _, name := range packages {
		names = append(names, filepath.Base(name))
	}
	kept := filepath.Join(cache, strings.Join(names, "+"))
	_, err := host(ctx, script, append([]string{kept, target}, packages...)...)
	return err
}

// host runs shell text as whoever started the comparison.
func host(ctx context.Context, script string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", script, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
