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

// Later versions of sandbox-runtime need Node.js 22, and the project's tests ask for 20.
var packages = map[string]string{"codex": "@openai/codex@0.177.3", "srt": "@anthropic-ai/sandbox-runtime@0.0.78"}

// launch fills a throw-away folder, and starts this program again in it as an ordinary user.
func launch(ctx context.Context, o options) error {
	// Not in /tmp, which each sandbox treats in its own way.
	root, err := os.MkdirTemp("/var/tmp", "cordon-compare-")
	if err != nil {
		return err
	}
	defer func() {
		// Overlays leave folders with no permissions. Files may be links into the cache, and stay as they are.
		_, err := host(
			context.WithoutCancel(ctx),
			`find "$1" -type d ! -perm -700 -exec chmod 700 {} \; ; rm -rf "$1"`,
			root,
		)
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
		_, err = host(
			ctx,
			`chown "$2:$2" "$1" && chown -R "$2:$2" "$1/home" "$1/tmp" "$1/bin"`,
			root,
			fmt.Sprint(nobody),
		)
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
	if _, err := host(ctx, `mkdir -p "$1/bin" "$1/home/.cache" "$1/tmp" "$3"; cp "$2" "$1/bin/compare"
		CGO_ENABLED=0 go build -o "$1/bin/" github.com/cordon-run/cordon/cmd/...`, root, self, cache); err != nil {
		return err
	}
	for _, peer := range o.peers {
		if _, err := host(ctx, `umask 022
			if [ ! -d "$2" ]; then
				npm install --prefix "$2.$$" --ignore-scripts --no-audit --no-fund --no-package-lock "$1"
				mv -T "$2.$$" "$2"
			fi
			cp -al "$2" "$3" || { rm -rf "$3"; cp -a "$2" "$3"; }`, packages[peer], filepath.Join(cache, filepath.Base(packages[peer])), root+"/"+peer); err != nil {
			return err
		}
	}
	if o.has("work") || o.has("tasks") {
		// A developer's Go cache already has the standard library.
		_, err = host(
			ctx,
			`GOCACHE="$1" go test -run NONE unicode/utf16; cp -a "$1" "$2"`,
			cache+"/go-build",
			root+"/home/.cache/go-build",
		)
	}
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
