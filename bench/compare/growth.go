//go:build linux

package main

import (
	"context"
	"fmt"
	"syscall"
)

// growth times a start beside something large that the run does not touch, in turn with one beside little.
func (s *session) growth(ctx context.Context) error {
	records, files, skills, heap := 1_000_000/s.fraction, 500_000/s.fraction, max(3000/s.fraction, 1), 2048/s.fraction
	usual, long, skilled, wide := s.root+"/usual", s.root+"/long", s.root+"/skilled", s.root+"/usual/wide"
	in := func(home, dir string, args ...string) command {
		return command{dir: dir, args: append([]string{s.cordon}, args...), env: []string{"HOME=" + home}}
	}
	at := func(home string, args ...string) command { return in(home, home+"/small", args...) }
	run, off := []string{"run", "--", "true"}, []string{"run", "--observe", "off", "--", "true"}
	script, list := []string{"skill", "run", firstSkill, "step.sh"}, []string{"skill", "list"}

	for home, count := range map[string]int{usual: 10, long: 10, skilled: skills} {
		err := inOrder(
			func() error { return furnish(home) },
			func() error { return writeFiles(home+"/.agents/skills", skillFiles(count)) },
			func() error { return repository(ctx, home+"/small", smallProject) },
			func() error { return at(home, "skill", "grant", firstSkill, "--yes").succeed(ctx) },
			func() error { return at(home, run...).succeed(ctx) },
		)
		if err != nil {
			return err
		}
	}
	err := inOrder(
		func() error { return fillTrail(ctx, long+"/.local/state/cordon/cordon.db", records) },
		func() error { return repository(ctx, wide, smallProject) },
		func() error { return fillWorkspace(ctx, wide, files) },
	)
	if err != nil {
		return err
	}
	syscall.Sync()

	t := table{
		title: "Growth",
		note:  "In milliseconds.",
		head:  []string{"", "With", "Samples", "Usual, median", "Large, median", "Large, p95", "Ratio"},
	}
	add := func(what, with string, samples int, small, large func(context.Context) error) error {
		all, err := schedule{samples: samples}.time(ctx, trial{"usual", small}, trial{with, large})
		if err != nil {
			return err
		}
		t.add(what, with, fmt.Sprint(samples),
			figure(all[0].median()), figure(all[1].median()), figure(all[1].p95()), times(ratio(all, with, "usual")))
		return nil
	}
	// What looks at every file or skill can take a second, and gets fewer samples.
	few, manyFiles, manySkills := max(s.starts/6, 1), fmt.Sprint(files, " files"), fmt.Sprint(skills, " skills")
	for _, row := range []struct {
		what, with   string
		samples      int
		small, large command
	}{
		{"`cordon run`", fmt.Sprint(records, " audit records"), s.starts, at(usual, run...), at(long, run...)},
		{"`cordon run`", manyFiles, s.starts, at(usual, run...), in(usual, wide, run...)},
		{"`cordon run --observe off`", manyFiles, few, at(usual, off...), in(usual, wide, off...)},
		{"`cordon run`", manySkills, s.starts, at(usual, run...), at(skilled, run...)},
		{"`cordon skill run`", manySkills, few, at(usual, script...), at(skilled, script...)},
		{"`cordon skill list`", manySkills, few, at(usual, list...), at(skilled, list...)},
	} {
		if err := add(row.what, row.with, row.samples, row.small.succeed, row.large.succeed); err != nil {
			return err
		}
	}

	var embedders []func(context.Context) error
	for _, size := range []int{0, heap} {
		own := fmt.Sprint(s.home, "/heap", len(embedders))
		if err := repository(ctx, own, smallProject); err != nil {
			return err
		}
		env := []string{fmt.Sprint(heapVariable, "=", size)}
		say, stop, err := converse(ctx, command{dir: own, args: []string{s.root + "/bin/compare"}, env: env})
		if err != nil {
			return err
		}
		defer stop()
		embedders = append(embedders, func(context.Context) error { _, err := say(""); return err })
	}
	err = add("Go library", fmt.Sprint(heap, " MiB of live heap"), s.starts, embedders[0], embedders[1])
	if err != nil {
		return err
	}
	fmt.Print(t)
	return nil
}

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
