package preview_test

import (
	"slices"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
)

func TestAnElevationStartsClean(t *testing.T) {
	onViews(t, views, func(r *rig) {
		const script = "echo once >>a.txt; echo out >>$OUT/f"
		old, blocked := r.tree(), runner.Review{Run: r.try(script).ID}
		r.answer(false)
		_, err := r.Elevate(r.Context(), runner.Elevation{Run: blocked.Run})
		r.refusal(err, "")
		r.answer(true)
		r.does(r.Apply, blocked)
		_, err = r.Elevate(r.Context(), runner.Elevation{Run: blocked.Run})
		r.refusal(err, "would happen twice")
		r.does(r.Undo, blocked)

		result, err := r.Elevate(r.Context(), runner.Elevation{Run: blocked.Run})
		fixture.Must(r, err)
		r.is(old)
		r.refuses(r.Apply, blocked, "discarded when it was elevated")
		r.does(r.Apply, runner.Review{Run: result.ID})
		r.check(r.Sh("cat a.txt $OUT/f") == "a\nonce\nout\n", result)
		r.does(r.Undo, runner.Review{Run: result.ID})
		r.check(r.Sh("cat a.txt $OUT/f") == "a\nout\n", "what is outside stays")
	})
}

func TestAReplayIsAPreview(t *testing.T) {
	r := newRig(t, overlay)
	old, review := r.tree(), r.preview("echo b >>a.txt")
	_, err := r.Replay(t.Context(), runner.Replay{Run: review.Run, Policy: r.policy})
	fixture.Must(t, err)
	r.is(old)
	r.check(len(r.kept()) == 2, r.kept())
}

func TestInALastingSandbox(t *testing.T) {
	onViews(t, views[:2], func(r *rig) {
		_, err := r.StartSandbox(r.Context(), cordon.Sandbox{Name: "dev", Workspace: r.Workspace, Tied: true})
		fixture.Must(r, err)
		r.policy.Sandbox = "dev"
		result := r.try("echo b >a.txt; sleep 600 &")
		r.check(result.Left != cordon.LeftRunning, result)
		plain, err := r.Runner.Run(r.Context(), r.command("cat a.txt"), r.policy)
		r.check(err == nil && plain.Stdout == "a\n", plain)
		r.does(r.Apply, runner.Review{Run: result.ID})
		plain, err = r.Runner.Run(r.Context(), r.command("cat a.txt"), r.policy)
		r.check(err == nil && plain.Stdout == "b\n", plain)
		fixture.Must(r, r.StopSandbox(r.Context(), "dev"))
	})
}

func (r *rig) kept() (runs []string) {
	r.Helper()
	all, err := r.Previews(r.Context())
	fixture.Must(r, err)
	for _, k := range all {
		runs = append(runs, k.Run)
	}
	return runs
}

func TestOnePreviewIsBounded(t *testing.T) {
	onViews(t, views, func(r *rig) {
		r.PreviewLimits.MaxSize = 100_000
		r.does(r.Discard, r.preview("head -c 90000 /dev/zero >big"))
		for _, script := range []string{"head -c 110000 /dev/zero >big", "head -c 110000 /dev/zero >big; sleep 600", "truncate -s 1T sparse"} {
			result := r.try(script)
			r.check(result.Limit == cordon.LimitPreview && result.ExitCode == 137, result)
			r.refuses(r.Apply, runner.Review{Run: result.ID}, "over the limit")
		}
		r.Sh("head -c 110000 /dev/zero >big")
		if r.view != overlay {
			_, err := r.RunPreview(r.Context(), r.command("true"), r.policy)
			r.refusal(err, "needs a copy")
			r.policy.Files.Hide = append(r.policy.Files.Hide, "big")
		}
		r.preview("true")
		r.check(len(r.kept()) == 0 && r.Sh("ls -A ~/state/scratch") == "", r.kept())
	})
}

func TestTheOldestMakeWay(t *testing.T) {
	r := newRig(t, overlay)
	r.PreviewLimits.MaxTotal = 12_000
	const script = "head -c 1000 /dev/zero >f"
	first, second, third := r.preview(script), r.preview(script), r.preview(script)
	r.check(slices.Equal(r.kept(), []string{third.Run, second.Run}), r.kept())
	r.refuses(r.Apply, first, "made way")
	r.does(r.Apply, second)
	many := r.preview("touch x y z")
	r.check(slices.Equal(r.kept(), []string{many.Run}), r.kept())
}

func TestLinksTakeRoom(t *testing.T) {
	r := newRig(t, overlay)
	r.PreviewLimits.MaxSize = 5000
	const link = "ln -s $(printf %03000d 0) "
	r.preview(link + "x")
	result := r.try(link + "x; " + link + "y")
	r.check(result.Limit == cordon.LimitPreview, result)
}

func TestADamagedPreviewGoes(t *testing.T) {
	r := newRig(t, overlay)
	damage := func(script string) runner.Review {
		review := r.preview("echo b >a.txt")
		r.Sh("cd ~/state/previews/*/" + review.Run + "; " + script)
		return review
	}
	const old = "; touch -d '2 days ago' ."
	fresh, newer := damage("echo { >record.json"), damage(`echo '{"format":2,"tops":1}' >record.json`+old)
	for _, script := range []string{": >record.json", "echo {} >record.json", "rm open"} {
		damage(script + old)
	}
	r.refuses(r.Apply, fresh, "is damaged")
	r.does(r.Discard, fresh)
	left := r.Sh("cd ~/state/previews/*/; ls -d */")
	r.check(left == newer.Run+"/\n", left)
}

func TestAnApplyDoesNotRelyOnADamagedCopy(t *testing.T) {
	r := newRig(t, overlay)
	old, review := r.tree(), r.preview("echo b >a.txt")
	r.Sh("sed -i s/a/x/ ~/state/previews/*/*/blobs/*")
	r.does(r.Apply, review)
	r.does(r.Undo, review)
	r.is(old)
}

func TestPreviewsExpire(t *testing.T) {
	r := newRig(t, overlay)
	lasting := r.preview("echo b >a.txt")
	r.PreviewLimits.Lifetime = 50 * time.Millisecond
	brief := r.preview("echo c >a.txt")
	fixture.Await(t, "the expiry", func() bool {
		fixture.Must(t, perform(r.previews(), "", "tidy"))
		return slices.Contains(r.events(brief.Run), "expire done")
	})
	r.refuses(r.Apply, brief, "has expired")
	r.Sh("test ! -e ~/state/previews/*/" + brief.Run)
	r.does(r.Apply, lasting)
}

func TestWhatIsStoredIsChecked(t *testing.T) {
	r := newRig(t, overlay)
	old, review := r.tree(), r.preview("echo n >new; echo z >z")
	for _, edit := range [][2]string{
		{"sed -i s/z/y/ blobs/*", "sed -i s/y/z/ blobs/*"},
		{`sed -i 's/"format":1/"format":2/' record.json`, `sed -i 's/"format":2/"format":1/' record.json`},
	} {
		r.Sh("cd ~/state/previews/*/*/; " + edit[0])
		_, err := r.Apply(t.Context(), review)
		r.check(err != nil, edit)
		r.is(old)
		r.Sh("cd ~/state/previews/*/*/; " + edit[1])
	}
	r.does(r.Apply, review)
}

func TestAnUndoOutlastsPreviewsThatCanBeMadeAgain(t *testing.T) {
	r := newRig(t, overlay)
	r.PreviewLimits.MaxTotal = 13_000
	applied := r.preview("rm a.txt")
	r.does(r.Apply, applied)
	open := r.preview("touch f")
	r.Sh("mkdir ~/other")
	_, err := r.RunPreview(r.Context(), r.command("touch f"), cordon.DefaultPolicy(r.Dir+"/other"))
	fixture.Must(t, err)
	r.Sh("rmdir ~/other")
	third := r.preview("touch f")
	r.check(slices.Equal(r.kept(), []string{third.Run, open.Run, applied.Run}), r.kept())
	fourth := r.preview("touch f")
	r.check(slices.Equal(r.kept(), []string{fourth.Run, third.Run, applied.Run}), r.kept())
	r.does(r.Undo, applied)
}

func TestPruningWaitsOnlyForAPreviewThatIsKept(t *testing.T) {
	r := newRig(t, overlay)
	r.PreviewLimits.Lifetime = time.Nanosecond
	r.preview("rm a.txt")
	r.PreviewLimits.Lifetime = time.Hour
	old, review := r.tree(), r.preview("rm a.txt")
	r.does(r.Apply, review)
	pruned, err := r.Store.Prune(t.Context(), time.Now())
	r.check(err == nil && pruned == 3, pruned)
	r.does(r.Undo, review)
	r.is(old)
	r.check(slices.Contains(r.events(review.Run), "apply done"), r.events(review.Run))
}

// Its run is not on record either, as after an earlier Cordon pruned it.
func TestAStoredPreviewOfFormat1StillWorks(t *testing.T) {
	r := newRig(t, overlay)
	stored, err := txtar.ParseFile("testdata/format1.txtar")
	fixture.Must(t, err)
	review := runner.Review{Run: "formatone234"}
	for _, file := range stored.Files {
		r.Write(r.previews().Dir+"/"+review.Run+"/"+file.Name, r.Expand(string(file.Data)))
	}
	r.Sh("echo b >a.txt; echo n >new; chmod 644 a.txt new")
	applied := r.tree()
	changes, err := r.Diff(t.Context(), review)
	r.check(err == nil && len(changes) == 3, changes)
	r.does(r.Undo, review)
	r.check(r.Sh("tail *") == "==> a.txt <==\na\n\n==> gone <==\ng\n", r.tree())
	r.does(r.Apply, review)
	r.is(applied)
}
