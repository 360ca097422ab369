package preview_test

import (
	"context"
	"slices"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
)

func TestAConflictIsRefusedByName(t *testing.T) {
	r := newRig(t, overlay)
	r.Sh("mkdir sub gone; echo old >sub/old.txt; echo g >gone/g")
	review := r.preview("echo b >a.txt; echo n >new; echo n >sub/old.txt; rm -r gone")
	for _, c := range []struct{ name, edit, back string }{
		{"a.txt", "echo c >a.txt", "echo a >a.txt"},
		{"a.txt", "chmod +x a.txt", "chmod -x a.txt"},
		{"a.txt", "mv a.txt ~", "mv ~/a.txt ."},
		{"new", "echo n >new", "rm new"},
		{"new", "ln -s $OUT/new new", "rm new"},
		{"sub", "mv sub ~; ln -s $OUT sub", "rm sub; mv ~/sub ."},
		{"sub", "mv sub else; ln -s else sub", "rm sub; mv else sub"},
		{"gone/more", "touch gone/more", "rm gone/more"},
	} {
		r.Sh(c.edit)
		r.refuses(r.Apply, review, "as "+c.name+" changed")
		if changes, err := r.Diff(t.Context(), review); c.name != "gone/more" {
			r.check(err == nil && slices.ContainsFunc(changes, func(c cordon.Change) bool { return c.Conflict }), changes)
		}
		r.Sh(c.back)
	}
	r.Sh("echo unrelated >sub/other")
	r.refuses(r.Undo, review, "not applied")
	r.does(r.Apply, review)
	r.refuses(r.Apply, review, "applied already")
	for _, c := range []struct{ name, edit, back string }{
		{"a.txt", "echo c >a.txt", "echo b >a.txt"},
		{"gone", "mkdir gone", "rmdir gone"},
		{"sub", "mv sub ~; ln -s $OUT sub", "rm sub; mv ~/sub ."},
	} {
		r.Sh(c.edit)
		r.refuses(r.Undo, review, "as "+c.name+" changed")
		r.Sh(c.back)
	}
	r.does(r.Undo, review)
	r.check(r.Sh("cat a.txt gone/g sub/*") == "a\ng\nold\nunrelated\n", r.tree())
	events := r.events(review.Run)
	r.check(events[0] == "apply refused" && slices.Contains(events, "apply done") && events[len(events)-1] == "undo done", events)
}

// meanwhile previews a script, and makes an edit when that has printed.
func (r *rig) meanwhile(script, edit string) runner.Review {
	r.Helper()
	r.Sh("rm -f $OUT/go")
	cmd := r.command(script + "; echo; until test -e $OUT/go; do sleep .01; done")
	printed, done := make(signal, 1), make(chan *cordon.Result, 1)
	cmd.Stdout = printed
	go func() {
		result, _ := r.RunPreview(context.WithoutCancel(r.Context()), cmd, r.policy)
		done <- result
	}()
	select {
	case <-printed:
	case result := <-done:
		r.Fatal(fixture.JSON(result))
	}
	r.Sh(edit + "; touch $OUT/go")
	return runner.Review{Run: (<-done).ID}
}

type signal chan struct{}

func (s signal) Write(data []byte) (int, error) {
	s <- struct{}{}
	return len(data), nil
}

func TestAnEditDuringTheRun(t *testing.T) {
	onViews(t, views, func(r *rig) {
		r.Sh("echo b >b; echo c >c; echo d >d")
		r.refuses(r.Apply, r.meanwhile("echo theirs >>a.txt", "echo mine >>a.txt"), "a.txt changed")
		r.refuses(r.Apply, r.meanwhile("echo theirs >new", "echo mine >new"), "new changed")
		r.refuses(r.Apply, r.meanwhile("echo theirs >>d", "rm d"), "d changed")
		if r.Sh("mkdir sub"); r.view == overlay {
			r.refuses(r.Apply, r.meanwhile("echo n >sub/n", "chmod 700 sub"), "sub changed")
		}
		r.does(r.Apply, r.meanwhile("echo theirs >a.txt; echo e >e", "echo mine >b; rm c; echo mine >late"))
		r.check(r.Sh("test ! -e c; cat a.txt b e late") == "theirs\nmine\ne\nmine\n", r.tree())
	})
}

// Their files are alike in all but content, as after unpacking an archive.
func TestFoldersThatChangePlaces(t *testing.T) {
	onViews(t, views, func(r *rig) {
		r.Sh("mkdir x y; echo x >x/f; echo y >y/f; touch -d 2020-01-01 x/f y/f")
		r.does(r.Apply, r.preview("mv x t; mv y x; mv t y"))
		r.check(r.Sh("cat x/f y/f") == "y\nx\n", r.tree())
		r.does(r.Apply, r.preview(`/usr/bin/python3 -ISc 'import ctypes; ctypes.CDLL(None).renameat2(-100, b"x", -100, b"y", 2)'; test $(cat x/f y/f | sort -u | wc -l) = 2; test $(ls -A | wc -l) = 3`))
	})
}

func TestFilesThatTheirOwnerCannotUse(t *testing.T) {
	onViews(t, views, func(r *rig) {
		r.Sh(`mkdir -p d/$'\xff'/in d/shut; echo f >d/$'\xff'/in/f; echo s >s; chmod 0 s d/shut; chmod 555 d/$'\xff'/in d/$'\xff'`)
		old, review := r.tree(), r.preview(`/usr/bin/python3 -ISc 'import os; os.rename("d", "e")'; rm -f s`)
		r.does(r.Apply, review)
		r.check(r.Sh("ls -A; stat -c %a e/shut e/*/in") == "a.txt\ne\n0\n555\n", r.tree())
		r.does(r.Undo, review)
		r.is(old)
	})
}

func TestAFoldersModeAlone(t *testing.T) {
	onViews(t, views, func(r *rig) {
		r.does(r.Apply, r.preview("chmod 711 ."))
		r.check(r.Sh("stat -c %a .") == "711\n", r.tree())
	})
}

func TestWhatIsNotCarried(t *testing.T) {
	onViews(t, views, func(r *rig) {
		r.Sh("echo b >b")
		// Root's command cannot set the bit at all.
		const setUID = `setuid() { test $(id -u) = 0 || chmod u+s $1; }; `
		result := r.try(setUID + "touch a.txt; setuid b; mkfifo pipe")
		r.check(result.ExitCode == 0 && result.Preview.Expires.IsZero(), result)
		r.does(r.Apply, r.preview(setUID+"ln a.txt twin; echo x >x; chmod 755 x; setuid x"))
		r.check(r.Sh("cat twin; stat -c '%h %a' twin x") == "a\n1 644\n1 755\n", r.tree())
	})
}
