package preview_test

import (
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/backend/virtual"
	"github.com/cordon-run/cordon/internal/files/preview"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/store"
)

func (r *rig) real(script string) *cordon.Result {
	r.Helper()
	result, err := r.Runner.Run(r.Context(), r.command(script), r.policy)
	fixture.Must(r, err)
	return result
}

// saved is real for a script that must work.
func (r *rig) saved(script string) runner.Review {
	r.Helper()
	result := r.real(script)
	r.check(result.ExitCode == 0 && result.Undo != nil && result.Undo.Saved, result)
	return runner.Review{Run: result.ID, By: "ann"}
}

func since(review runner.Review) runner.Review {
	review.Later = true
	return review
}

func (r *rig) patches(review runner.Review) string {
	r.Helper()
	changes, err := r.Diff(r.Context(), review)
	fixture.Must(r, err)
	return fixture.JSON(changes)
}

// roundTrip undoes a script and applies it again, and leaves it undone.
func (r *rig) roundTrip(script string) {
	r.Helper()
	before := r.tree()
	review := r.saved(script)
	after := r.tree()
	for _, step := range []struct {
		act  action
		want string
	}{{r.Undo, before}, {r.Apply, after}, {r.Undo, before}} {
		r.does(step.act, review)
		r.is(step.want)
	}
}

func TestWhatGitDestroysComesBack(t *testing.T) {
	r := newRig(t, overlay)
	r.Repo()
	r.Sh("echo b >>a.txt; git commit -qam two; echo .env >.gitignore; echo K=1 >.env; mkdir -p d/empty; echo c >>a.txt")
	for _, script := range []string{
		"git reset -q --hard HEAD~; git clean -qfdx",
		"git stash -qu",
		"git stash -qu; git rebase -qf --root; git reflog expire --expire=now --all; git gc -q --prune=now",
		"git add -A; git commit -qm three; git gc -q --prune=now",
		"git remote add origin ../x; git worktree add -q tree",
		"rm -rf .git * .env .gitignore || true",
	} {
		r.roundTrip(script)
		r.check(r.Sh("git fsck 2>&1; git status -s") == " M a.txt\n?? .gitignore\n", script)
	}
}

func TestObjectsStayThatThePersonHasUseFor(t *testing.T) {
	r := newRig(t, overlay)
	r.Repo()
	review := r.saved("echo b >>a.txt; git commit -qam two")
	r.Sh("git status -s; git branch mine")
	r.does(r.Undo, review)
	r.check(r.Sh("git fsck 2>&1; git log --format=%s; git show mine:a.txt") == "first\na\nb\n", "the branch is broken")

	// The commit leaves the same files staged, and names its tree in the index.
	r.Sh("echo c >>a.txt; git add a.txt")
	r.does(r.Undo, r.saved("git commit -qm three"))
	r.check(r.Sh("git fsck 2>&1; git status -s") == "M  a.txt\n", "the index is broken")
}

func TestADiffOutlastsAnEditThatStopsTheUndo(t *testing.T) {
	r := newRig(t, overlay)
	review := r.saved("echo b >>a.txt; echo n >new; truncate -s 17M large")
	r.Sh("echo mine >>a.txt; cp -p large ~/was; printf x | dd of=large conv=notrunc 2>&1; touch -r ~/was large")
	diff := r.patches(review)
	r.check(strings.Contains(diff, `+b\n`) && !strings.Contains(diff, "mine"), diff)
	r.refuses(r.Undo, review, "a.txt, large changed")
}

func TestALargeFileIsKnownThroughTheNextRun(t *testing.T) {
	r := newRig(t, overlay)
	first, second := r.saved("truncate -s 17M large"), r.saved("echo more >>large")
	r.does(r.Undo, second)
	r.does(r.Undo, first)
	r.Sh("test ! -e large")
	r.does(r.Apply, since(first))
	r.check(r.Sh("tail -c 5 large; stat -c %s large") == "more\n17825797\n", "the file has not come back")
}

func TestASpanLeavesThePersonsWorkAlone(t *testing.T) {
	r := newRig(t, overlay)
	began := time.Now()
	first := r.saved("echo b >>a.txt; mkdir d; echo 1 >d/f")
	r.Sh("echo mine >mine")
	r.check(r.real("true").Undo == nil, "a run that changes nothing has an undo")
	dropped := r.saved("echo x >dropped")
	r.does(r.Undo, dropped)
	applied := r.preview("echo p >>a.txt")
	r.does(r.Apply, applied)
	r.saved("mv d e; echo c >>a.txt")
	after := r.tree()
	r.does(r.Undo, runner.Review{Since: began, Workspace: r.Workspace})
	r.check(r.Sh("ls; cat a.txt") == "a.txt\nmine\na\n", r.tree())
	r.does(r.Apply, since(first))
	r.is(after)

	r.Sh("echo between >>a.txt")
	last := r.saved("echo d >>a.txt")
	r.refuses(r.Undo, since(first), "somebody else changed a.txt between")
	r.does(r.Undo, since(last))
}

func TestARunThatIsNotSavedWholeSaysSo(t *testing.T) {
	r := newRig(t, overlay)
	r.Sh("head -c 5000 /dev/zero >large")
	r.UndoLimits.MaxSize = 4096
	first := r.saved("exec 3<>large; echo b >>a.txt")
	result := r.real("echo c >>a.txt; rm large")
	r.check(result.ExitCode == 0 && !result.Undo.Saved && result.Undo.Deleted == 1, result)
	r.refuses(r.Undo, runner.Review{Run: result.ID}, "not saved whole: large did not fit")
	r.refuses(r.Undo, since(first), "not saved whole")

	r.policy.Observe = cordon.ObserveOff
	r.refuses(r.Undo, runner.Review{Run: r.real("rm a.txt").ID}, "not observed")
}

func TestOnlyWhatCanBeMadeAgainIsLeftOut(t *testing.T) {
	r := newRig(t, overlay)
	r.Sh("mkdir -p tracked/node_modules build; echo t | tee tracked/node_modules/t build/b")
	r.Repo()
	r.Sh(`mkdir -p node_modules/m v/bin own cache; touch node_modules/m/x v/pyvenv.cfg own/pyvenv.cfg own/main.py
		echo 'Signature: 8a477f597d28d172789f06886806bc55' >cache/CACHEDIR.TAG`)
	kept, err := r.Undo(r.Context(), r.saved("rm .git/index; rm -r *"))
	fixture.Must(t, err)
	r.check(slices.Equal(kept.LeftOut, []string{"cache", "node_modules", "v"}), kept)
	r.check(r.Sh("git status -s; ls own") == "?? own/\nmain.py\npyvenv.cfg\n", r.tree())

	r.roundTrip("mkdir node_modules/m 2>/dev/null || mkdir -p node_modules/m")
	r.roundTrip("mkdir -p app/node_modules/m __pycache__; echo m >app/node_modules/m/x; mv own app/node_modules")
	before := r.tree()
	first := r.saved("mkdir -p p/__pycache__; echo 1 >p/__pycache__/x")
	r.real("echo 2 | tee p/__pycache__/x p/__pycache__/y")
	r.does(r.Undo, since(first))
	r.is(before)
}

func TestADirectoryIsSavedWhateverItIsRenamedTo(t *testing.T) {
	r := newRig(t, overlay)
	r.Sh("mkdir -p src app/node_modules; echo s >src/s; echo old >app/node_modules/old; touch build.gradle")
	r.roundTrip("mv src build; echo b >>build/s; rm -r build")
	r.roundTrip("cd app; mv node_modules was; mkdir node_modules; echo new >node_modules/new; rm -r was")
	r.roundTrip("mv app was; mkdir -p app/node_modules; echo new >app/node_modules/new")
}

func TestAHardLinkInADirectoryThatIsLeftOut(t *testing.T) {
	r := newRig(t, overlay)
	r.Sh("mkdir node_modules; ln a.txt node_modules/a")
	r.does(r.Undo, r.saved("echo b >>node_modules/a"))
	r.check(r.Sh("cat a.txt") == "a\n", r.tree())
	r.Sh("ln -f a.txt node_modules/a")
	result := r.real("exec 3<>node_modules/a; cd node_modules; echo 1 >own; ln own ../twin; echo 2 >>own")
	r.check(result.Undo.Saved && result.Undo.Added == 1 && result.Undo.Changed == 0, result)
}

func TestAScriptThatHasBecomeAHookIsNotWritten(t *testing.T) {
	r := newRig(t, overlay)
	r.Repo()
	r.Sh("mkdir scripts; echo old >scripts/pre-push")
	added, changed := r.saved("echo planted >scripts/pre-commit"), r.saved("echo new >scripts/pre-push")
	r.does(r.Undo, added)
	r.Sh("git config core.hooksPath scripts")
	r.refuses(r.Apply, added, "the policy now keeps")
	r.refuses(r.Undo, changed, "the policy now keeps")
	r.Sh("git config --unset core.hooksPath")
	r.does(r.Apply, added)
}

func TestASpanNamesTheRunsInASubdirectory(t *testing.T) {
	r := newRig(t, overlay)
	first := r.saved("mkdir -p sub")
	second := r.saved("echo b >>a.txt")
	r.policy.Workspace += "/sub"
	below := r.saved("touch n")
	kept, err := r.Undo(r.Context(), since(second))
	r.check(err == nil && slices.Equal(kept.LeftOut, []string{"run " + below.Run + " in the workspace sub"}), kept)
	r.does(r.Undo, below)
	kept, err = r.Undo(r.Context(), since(first))
	r.check(err == nil && len(kept.LeftOut) == 0, kept)
}

func TestAReplayIsUndoneLikeAnyRun(t *testing.T) {
	r := newRig(t, overlay)
	first := r.saved("echo b >>a.txt")
	between := r.tree()
	again, err := r.Replay(r.Context(), runner.Replay{Run: first.Run, Policy: r.policy})
	fixture.Must(t, err)
	r.check(r.tree() != between, again)
	r.does(r.Undo, runner.Review{Run: again.Result.ID})
	r.is(between)
}

func TestWhatWasGrantedInPlaceIsUndone(t *testing.T) {
	r := newRig(t, overlay)
	r.Sh("mkdir .vscode; echo {} >.vscode/settings.json")
	r.policy.Ask = true
	all := func() string { return r.tree() + tree(r.Out) }
	before := all()
	review := r.saved("echo b | tee -a a.txt $OUT/old.txt $OUT/new .vscode/settings.json .mcp.json")
	after := all()
	r.does(r.Undo, review)
	r.check(all() == before, differ(all(), before))
	r.does(r.Apply, review)
	r.check(all() == after && r.Sh("cat a.txt") == "a\nb\n", differ(all(), after))
}

func TestHardLinksAndOpenFiles(t *testing.T) {
	r := newRig(t, overlay)
	r.Sh("mkdir d; ln a.txt d/twin; echo log >log")
	r.roundTrip("echo b >>a.txt; chmod 600 a.txt")
	r.Sh("test a.txt -ef d/twin")

	log, err := os.OpenFile(r.Workspace+"/log", os.O_WRONLY|os.O_APPEND, 0)
	fixture.Must(t, err)
	defer log.Close()
	review := r.saved("rm a.txt log")
	_, err = log.WriteString("later\n")
	fixture.Must(t, err)
	r.Sh("echo later >>d/twin")
	r.does(r.Undo, review)
	r.check(r.Sh("cat a.txt log") == "a\nlog\n", r.tree())
}

func TestPlacesOutsideAreUndoneAndNoSecretIsShown(t *testing.T) {
	r := newRig(t, overlay)
	r.Repo()
	r.Sh("git remote add origin https://me:FAKEKEY12345678@example.test/r; git worktree add -q ~/tree")
	r.policy.Workspace = r.Dir + "/tree"
	r.policy.Files.Write = []string{r.Out, r.Dir + "/.ssh/id", r.Dir + "/new/file"}
	all := func() string { return r.tree() + tree(r.Out) + tree(r.Dir+"/.ssh") + tree(r.Dir+"/new") }
	before := all()
	review := r.saved(`echo b >>$OUT/old.txt; echo b >>~/.ssh/id; mkdir ~/new; echo n >~/new/file
		git remote remove origin; git commit -q --allow-empty -m two`)
	diff := r.patches(review)
	r.check(strings.Contains(diff, `+b\n`) && !strings.Contains(diff, "FAKE"), diff)
	closed := review
	closed.Protect = []string{r.Out}
	r.refuses(r.Undo, closed, "the policy now keeps")
	r.does(r.Undo, review)
	r.check(all() == before, differ(all(), before))
	r.check(r.real("ls ~/state/undo").ExitCode != 0, "a command can see what was saved")
}

func TestTwoRunsAtOnceAreUndoneOnlyTogether(t *testing.T) {
	r := newRig(t, overlay)
	before, done := r.tree(), make(chan *cordon.Result)
	go func() {
		result, _ := r.Runner.Run(r.Context(), r.command("echo 1 >>a.txt; until test -e go; do sleep 0.01; done"), r.policy)
		done <- result
	}()
	fixture.Await(t, "the first run", func() bool { return strings.Contains(r.Sh("cat a.txt"), "1") })
	r.saved("echo 2 >>a.txt; touch go")
	first := runner.Review{Run: (<-done).ID}
	r.refuses(r.Undo, first, "changed a.txt at the same time")
	r.does(r.Undo, since(first))
	r.is(before)
}

func TestAnElevationTakesBackTheAttempt(t *testing.T) {
	for _, trial := range []struct {
		name, meanwhile, want, remains string
		keep                           bool
	}{
		{name: "clean", want: "a\nb\n"},
		{name: "keep", keep: true, want: "a\nb\nb\n", remains: "kept"},
		{name: "edited", meanwhile: "echo mine >>a.txt", want: "a\nb\nmine\nb\n", remains: "cannot be taken back: a.txt"},
	} {
		t.Run(trial.name, func(t *testing.T) {
			r := newRig(t, overlay)
			e := runner.Elevation{Run: r.real("echo b >>a.txt; echo n >$OUT/new").ID, Keep: trial.keep}
			r.Sh(trial.meanwhile)
			question, err := r.Question(r.Context(), e)
			fixture.Must(t, err)
			r.check(question.TakesBack == (trial.remains == ""), question)
			r.check(strings.Contains(strings.Join(question.Remains, ""), trial.remains), question)
			blocked := r.tree()
			r.answer(false)
			_, err = r.Elevate(r.Context(), e)
			r.refusal(err, "not approved")
			r.is(blocked)
			r.answer(true)
			result, err := r.Elevate(r.Context(), e)
			fixture.Must(t, err)
			r.check(result.ExitCode == 0 && r.Sh("cat a.txt") == trial.want, r.tree())
		})
	}
}

func TestTheQuestionSaysWhatRemains(t *testing.T) {
	r := newRig(t, overlay)
	server, err := net.Listen("tcp", "127.0.0.1:0")
	fixture.Must(t, err)
	defer server.Close()
	go func() {
		if conn, err := server.Accept(); err == nil {
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}()
	r.policy.Network.Hosts = []string{server.Addr().String()}
	r.Sh("mkdir node_modules")
	result := r.real("echo b | tee -a a.txt node_modules/m; echo hi >/dev/tcp/127.0.0.1/" + fixture.Port(server) + "; touch $OUT/new")
	question, err := r.Question(r.Context(), runner.Elevation{Run: result.ID})
	fixture.Must(t, err)
	r.check(question.TakesBack && strings.Contains(fixture.JSON(question.Remains), "sent data to 127.0.0.1"), question)
	r.check(slices.Contains(question.Remains, "its changes to node_modules were not saved"), question)
}

func TestABackgroundProcessHoldsUpTheUndo(t *testing.T) {
	r := newRig(t, overlay)
	before := r.tree()
	_, err := r.StartSandbox(r.Context(), cordon.Sandbox{Name: "s", Workspace: r.Workspace, Tied: true})
	fixture.Must(t, err)
	defer r.StopSandbox(context.Background(), "s") //nolint:errcheck // it is tied
	r.policy.Sandbox = "s"
	review := r.saved("exec 3>>a.txt; touch n; (until test -e /tmp/go; do sleep 0.01; done; echo late >&3; sleep 600) &")
	r.real("touch /tmp/go")
	fixture.Await(t, "the write", func() bool { return strings.Contains(r.Sh("cat a.txt"), "late") })
	r.check(strings.Contains(r.patches(review), "+late"), r.patches(review))
	r.refuses(r.Undo, review, "still has processes")
	_, err = r.StopBackground(r.Context(), review.Run)
	fixture.Must(t, err)
	r.does(r.Undo, review)
	r.is(before)
}

func TestAnotherBackendsChangesAreUndone(t *testing.T) {
	r := newRig(t, overlay)
	r.Backend = virtual.New(r.State, virtual.Options{})
	r.Sh("mkdir d; echo f >d/f; chmod 750 d")
	r.roundTrip("echo b >>a.txt; rm -r d; mkdir e; echo n >e/n")
}

// killed is a Cordon that is killed during a run, or before a step of its undo.
func killed(state, workspace, what, step string) {
	r := &runner.Runner{Backend: local.New(state), Store: store.New(state, store.Options{})}
	if step == "" {
		_, _ = r.Run(context.Background(), cordon.Shell(what), cordon.DefaultPolicy(workspace))
		os.Exit(1)
	}
	victim(state, what, "saved", step)
}

func TestARunWhoseCordonWasKilledIsUndone(t *testing.T) {
	r := newRig(t, overlay)
	r.Sh("mkdir d; echo f >d/f; echo g >g")
	before := r.tree()
	cmd := exec.Command(os.Args[0], "killed", r.State, r.Workspace, "rm g; mv d e; mkdir n; echo b >n/b; exec 3>>a.txt; flock 3; while :; do echo b >&3; done", "")
	fixture.Must(t, cmd.Start())
	fixture.Await(t, "the writes", func() bool { return r.Sh("grep -m1 b a.txt || true") != "" })
	fixture.Must(t, cmd.Process.Kill())
	_ = cmd.Wait()           // it was killed
	r.Sh("flock a.txt true") // until the command is gone too
	runs, err := r.Store.Runs(r.Context(), 1)
	fixture.Must(t, err)
	r.does(r.Undo, runner.Review{Run: runs[0].ID})
	r.is(before)
}

func TestAnUndoThatIsKilledLeavesOneTreeOrTheOther(t *testing.T) {
	r := newRig(t, overlay)
	before := r.tree()
	review := r.saved("mv a.txt b; echo n >n")
	after := r.tree()
	for step := 0; ; step++ {
		out, _ := exec.Command(os.Args[0], "killed", r.State, "", review.Run, strconv.Itoa(step)).Output()
		_, err := r.previews().Tidy()
		fixture.Must(t, err)
		kept, err := r.Describe(r.Context(), review)
		fixture.Must(t, err)
		r.is(map[string]string{"open": before, "applied": after}[kept.State])
		if len(out) > 0 {
			r.check(string(out) == "<nil>\n" && step > 5, string(out))
			return
		}
		if kept.State == "open" {
			r.does(r.Apply, review)
			r.is(after)
		}
	}
}

func undoSaved(s *preview.Store, run string) error {
	_, err := s.ApplySaved(context.Background(), []preview.Member{{Run: run}}, preview.Order{Undo: true})
	return err
}

func TestTheStoreIsBounded(t *testing.T) {
	r := newRig(t, overlay)
	r.real("true")
	r.check(r.Sh("ls ~/state/undo 2>/dev/null || true") == "", "a run that changes nothing has made a directory")
	open := r.preview("touch p")
	old, discarded, recent := r.saved("touch 1"), r.saved("touch 2"), r.saved("touch 3")
	r.does(r.Discard, discarded)
	r.refuses(r.Undo, since(old), "were discarded")

	dir := r.previews().Saved
	r.Sh("head -c 1M /dev/zero >" + dir + "/" + old.Run + "/large; touch -d '1 hour ago' " + dir + "/" + old.Run)
	statedir.NoteSaved(dir, 0, 512<<10, 24*time.Hour)
	statedir.EvictSaved(dir)
	r.refuses(r.Undo, old, "made way")
	r.does(r.Undo, recent)
	r.Sh("touch -d '8 days ago' " + dir + "/" + recent.Run)
	statedir.EvictSaved(dir)
	r.refuses(r.Apply, recent, "expired")
	r.does(r.Apply, open)
}
