//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
)

func (s *session) trials(dir string, args ...string) (all []trial) {
	for _, c := range s.contenders {
		all = append(all, c.trial(dir, args...))
	}
	return all
}

// report prints times against the series named base, and keeps them for the chart.
func (s *session) report(title, note, base string, all []series) {
	t := table{
		title: title, note: fmt.Sprintf("%s Samples of each: %d.", note, len(all[0].ms)),
		head: []string{"", "Median, ms", "p95, ms", "Ratio to: " + base},
	}
	for _, one := range all {
		t.add(one.name, figure(one.median()), figure(one.p95()), times(ratio(all, one.name, base)))
	}
	fmt.Print(t)
	s.panels = append(s.panels, panel{title, all})
}

func (s *session) start(ctx context.Context) error {
	// With no caches and no secret folders to mount.
	empty := s.confined(ours).wrap(s.small, []string{"true"})
	empty.env = []string{"HOME=" + s.root + "/empty"}
	if err := os.MkdirAll(s.root+"/empty", 0o700); err != nil {
		return err
	}
	syscall.Sync()
	trials := slices.Insert(s.trials(s.small, "true"), 1, bare.trial(s.small, "true"))
	at := slices.IndexFunc(trials, func(t trial) bool { return t.name == ours })
	trials = slices.Insert(trials, at+1, trial{ours + ", empty home", empty.succeed})
	all, err := schedule{samples: s.starts}.time(ctx, trials...)
	if err != nil {
		return err
	}
	s.report("Start", "`true`, from a new process each time.", bareBwrap, all)
	s.record("`cordon run -- true`, against bare bubblewrap", ratio(all, ours, bareBwrap), coldTarget)
	return nil
}

// A workload is shell text to time in one of the projects.
type workload struct {
	title, note, project, script string
	target                       target
}

var workloads = []workload{
	{
		title:   "Compile",
		note:    fmt.Sprintf("`make` with `gcc -O2` on %d files.", cFiles),
		project: "c",
		script:  "make -sB",
		target:  compileTarget,
	},
	{
		title:   "Test suite",
		note:    fmt.Sprintf("`go test` of %d packages, with a warm cache.", goPackages),
		project: "golang",
		script:  "go test -count 1 ./...",
		target:  testSuiteTarget,
	},
	{
		title:   "Python imports",
		note:    "Eight standard modules, with Go's source tree as the workspace.",
		project: "tree",
		script:  "python3 -c 'import json, asyncio, http.client, sqlite3, unittest, argparse, logging, decimal'",
		target:  importsTarget,
	},
	{
		title:   "Search",
		note:    fmt.Sprintf("`grep -r` of Go's source tree, %d times over.", searches),
		project: "tree",
		script:  fmt.Sprintf(`for i in $(seq %d); do grep -rn "func f${i}(" src | wc -l; done`, searches),
		target:  searchTarget,
	},
	{
		title:   "Git status",
		note:    "`git status` on Go's source tree.",
		project: "tree",
		script:  "git status -s",
		target:  gitStatusTarget,
	},
	{
		title:   "Copy and remove",
		note:    "`cp -r`, then `rm -r`, of Go's source tree.",
		project: "tree",
		script:  "cp -r src copy; rm -r copy",
		target:  copyTarget,
	},
}

func (s *session) work(ctx context.Context) error {
	if err := copyGoSource(ctx, s.home+"/tree"); err != nil {
		return err
	}
	projects := map[string]map[string]string{"c": cProject(), "golang": goProject(), "tree": nil}
	for name, files := range projects {
		if err := repository(ctx, s.home+"/"+name, files); err != nil {
			return err
		}
	}
	for _, w := range workloads {
		syscall.Sync()
		dir := s.home + "/" + w.project
		args := bash("set -eo pipefail; " + w.script)
		trials := append(s.trials(dir, args...), floor().trial(dir, args...))
		all, err := schedule{samples: s.rounds}.time(ctx, trials...)
		if err != nil {
			return err
		}
		s.report(w.title, w.note, unconfined, all)
		s.record(w.title+", against no sandbox", ratio(all, ours, unconfined), w.target)
	}
	return nil
}
