//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const (
	commitVariable = "CORDON_COMPARE_COMMIT"
	chartFile      = "chart.svg"
	secret         = "MADE-UP-SECRET"
)

// A session is one comparison, and gathers what its sections find.
type session struct {
	options
	root, home, cordon string
	// small is a repository of a few files.
	small      string
	contenders []contender
	results    []result
	panels     []panel
}

func measure(ctx context.Context, root string, o options) error {
	s := &session{options: o, root: root, home: root + "/home", cordon: root + "/bin/cordon", small: root + "/home/small"}
	if err := furnish(s.home); err != nil {
		return err
	}
	if err := repository(ctx, s.small, smallProject); err != nil {
		return err
	}
	if err := s.enter(ctx); err != nil {
		return err
	}
	if err := s.describe(ctx); err != nil {
		return err
	}
	for _, name := range o.sections {
		began := time.Now()
		if err := sections[name](s, ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		log.Printf("%s took %s", name, time.Since(began).Round(time.Second))
	}
	if len(s.results) > 0 {
		fmt.Print(targetTable(s.results))
	}
	if o.chart == "" {
		return nil
	}
	return os.WriteFile(filepath.Join(root, chartFile), []byte(chart(s.panels)), 0o644)
}

// furnish gives a home folder secrets to hide and caches to share, since each costs a sandbox a mount.
func furnish(home string) error {
	return writeFiles(home, map[string]string{
		".ssh/id_ed25519": secret, ".aws/credentials": secret, ".cache/go-build/README": "", ".npm/README": "",
		".gitconfig": "[user]\nname = Compare\nemail = compare@example.test\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n",
		// Go would otherwise start a process to send its counters.
		".config/go/telemetry/mode": "off",
	})
}

func (s *session) describe(ctx context.Context) error {
	t := table{title: "Set-up", head: []string{"", "Version"}}
	t.add("Cordon", os.Getenv(commitVariable)+", "+runtime.Version())
	for _, peer := range s.peers {
		t.add(peer, "`"+strings.Join(peers[peer].packages, "`, `")+"`")
	}
	for _, fact := range [][2]string{
		{"bubblewrap", "bwrap --version | cut -d' ' -f2"},
		{"Node.js", "node --version"},
		{"Kernel", "uname -srm"},
		{"CPU", `echo "$(nproc) cores, $(lscpu | sed -n 's/^Model name: *//p' | head -1)"`},
		{"File system", "findmnt -no FSTYPE -T ."},
		{"User ID", "id -u"},
		{"Load average at the start", "cut -d' ' -f1 /proc/loadavg"},
	} {
		value, err := host(ctx, fact[1])
		if err != nil {
			return err
		}
		t.add(fact[0], value)
	}
	fmt.Print(t)
	return nil
}
