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
	all, err := schedule{
		samples: s.starts,
	}.time(
		ctx,
		slices.Insert(trials, at+1, trial{ours + ", empty home", empty.succeed})...)
	if err != nil {
		return err
	}
	s.report("Start", "`true`, from a new process each time.", bareBwrap, all)
	s.results = append(
		s.results,
		result{"`cordon run -- true`, against bare bubblewrap", ratio(all, ours, bareBwrap), coldTarget},
	)
	return nil
}

func (s *session) work(ctx context.Context) error {
	c, golang, tree := s.home+"/c", s.home+"/golang", s.home+"/tree"
	for dir, files := range map[string]map[string]string{c: cProject(), golang: goProject(), tree: sourceTree()} {
		if err := repository(ctx, dir, files); err != nil {
			return err
		}
	}
	for _, w := range []struct {
		title, note, dir, script string
		target                   *target
		threaded                 bool
	}{
		{"Compile", fmt.Sprintf("`make` with `gcc -O2` on %d files.", cFiles), c, "make -sB", &workTarget, false},
		{"Test suite", fmt.Sprintf("`go test` of %d packages, with a warm cache.", goPackages), golang, "go test -count 1 ./...", &workTarget, true},
		{"Search", fmt.Sprintf("`grep -r` of %d files, %d times over.", treeFiles, searches), tree,
			fmt.Sprintf(`for i in $(seq %d); do grep -rn "value_${i}_7 " src | wc -l; done`, searches), &workTarget, false},
		{"Git status", fmt.Sprintf("`git status` on %d files.", treeFiles), tree, "git status -s", nil, true},
		{"Copy and remove", fmt.Sprintf("`cp -r`, then `rm -r`, of %d files.", treeFiles), tree, "cp -r src copy; rm -r copy", &copyTarget, false},
	} {
		syscall.Sync()
		args := bash("set -eo pipefail; " + w.script)
		all, err := schedule{
			samples: s.rounds,
		}.time(
			ctx,
			append(s.trials(w.dir, args...), floor(!w.threaded).trial(w.dir, args...))...)
		if err != nil {
			return err
		}
		s.report(w.title, w.note, unconfined, all)
		if w.target != nil {
			s.results = append(s.results, result{w.title + ", against no sandbox", ratio(all, ours, unconfined), *w.target})
		}
		s.results = append(
			s.results,
			result{
				w.title + " with `--observe off`, against no sandbox",
				ratio(all, unobserved, unconfined),
				unobservedTarget,
			},
		)
	}
	return nil
}
