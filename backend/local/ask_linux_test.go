package local

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

type answerer func(context.Context, cordon.Question) cordon.Grant

func yes(_ context.Context, q cordon.Question) cordon.Grant     { return q.Grant }
func exactly(_ context.Context, q cordon.Question) cordon.Grant { return q.Exact }
func no(context.Context, cordon.Question) cordon.Grant          { return cordon.Grant{} }

func (r *rig) asking(script string, answer answerer) (result *cordon.Result, questions []cordon.Question) {
	r.Helper()
	policy := r.policy
	policy.Ask = true
	prepared, err := r.backend.Prepare(r.Context(), r.command("set -e; "+script), policy)
	fixture.Must(r, err)
	defer prepared.Close()
	result, err = prepared.(cordon.Holding).RunAsking(r.Context(), func(ctx context.Context, q cordon.Question) cordon.Grant {
		questions = append(questions, q)
		return answer(ctx, q)
	})
	fixture.Must(r, err)
	return result, questions
}

func TestAYesLetsTheSameProcessGoOn(t *testing.T) {
	for name, c := range map[string]struct{ setup, script, after string }{
		"a new file":        {"", "echo x >$OUT/f", "grep x $OUT/f"},
		"an old file":       {"", "echo x >>$OUT/old.txt", "grep x $OUT/old.txt"},
		"a file in home":    {"", "echo x >~/f; echo y >>~/f; chmod 600 ~/f", "grep y ~/f"},
		"one after another": {"", "for i in 1 2 3 4 5; do echo x >$OUT/$i; done", "cat $OUT/5"},
		"side by side":      {"", "for i in 1 2 3 4 5; do echo x >$OUT/$i & done; wait", "cat $OUT/[1-5]"},
		"new folders":       {"", "mkdir -p $OUT/a/b/c; touch $OUT/a/b/c/f", "ls $OUT/a/b/c/f"},
		"a move":            {"", "mv a.txt $OUT/", "test -e $OUT/a.txt -a ! -e a.txt"},
		"from inside": {"", `cd $OUT; sed -i s/old/new/ old.txt; mkdir d; ln -s d l; touch -d 2001-01-01 d/f; ln d/f g; chmod 640 g; chown $(id -u) g
			test -w g; py 'os.truncate("g", 3)'; mv g h; rmdir $(mktemp -dp .)`, "grep new $OUT/old.txt; test -L $OUT/l; stat -c %a%s $OUT/h | grep 6403"},
		"a tree removed":       {"mkdir -p $OUT/t/a/b; touch $OUT/t/a/b/f $OUT/t/g", "rm -r $OUT/t", "test ! -e $OUT/t"},
		"an archive":           {"mkdir d; echo x >d/f; tar cf d.tar d a.txt", "tar xf d.tar -C $OUT", "cat $OUT/d/f $OUT/a.txt"},
		"a database":           {"", `cd $OUT; py 'import sqlite3; sqlite3.connect("x.db").executescript("create table t(a); insert into t values(1)")'`, "test -s $OUT/x.db"},
		"a key":                {"", "grep FAKE ~/.ssh/id", ""},
		"a hidden file":        {"echo secret >~/.netrc", "grep secret ~/.netrc", ""},
		"a hidden folder":      {"", "cd ~/.ssh; ls | grep id", ""},
		"a new protected name": {"", "echo {} >.mcp.json; sleep .2", "grep {} .mcp.json"},
		"a protected file":     {"echo a >.envrc", "echo b >>.envrc; sed -i s/b/c/ .envrc", "grep c .envrc"},
		"a hook":               {"git init -q", "echo true >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit", "test -x .git/hooks/pre-commit"},
		"a git setting":        {"git init -q", "git config core.pager cat", "git config core.pager"},
	} {
		for _, abi := range []int{0, landlock.MinABI} {
			t.Run(fmt.Sprint(name, "/", abi), func(t *testing.T) {
				r := newRig(t)
				r.backend.maxABI = abi
				r.Sh(c.setup)
				result, questions := r.asking("echo once >>count; "+c.script, yes)
				r.expect(result.ExitCode == 0 && !result.Restricted && len(result.SetAside) == 0, result, "success")
				if r.Sh("test $(wc -l <count) = 1; " + c.after); len(questions) != 1 {
					t.Errorf("want one question, got %s", fixture.JSON(questions))
				}
			})
		}
	}
}

func TestANoIsADenialAndIsNotAskedAgain(t *testing.T) {
	r := newRig(t)
	result, questions := r.asking("for i in 1 2 3; do echo x >$OUT/$i || true; done; cat ~/.ssh/id", no)
	r.expect(len(result.Denials) == 4 && result.Denials[0].Count == 1 && result.Stdout == "" && len(questions) == 2 && result.Elevation != nil, result, "four denials after two questions")
	r.Sh("test ! -e $OUT/1")
}

func TestAGrantInPlaceOpensNothingElse(t *testing.T) {
	r := newRig(t)
	r.Write("$OUT/keys/k", fixture.FakeKey)
	r.Write("$OUT/fixed", "fixed")
	r.policy.Files.Hide, r.policy.Files.Protect = []string{r.Out + "/keys"}, []string{r.Out + "/fixed", r.Out + "/absent"}
	first := true
	result, _ := r.asking(`cd $OUT; ln -s a link; ! cat keys/k $OUT/keys/k; ! echo x >fixed; ! echo x >$OUT/absent; ! mv $OUT/keys $OUT/moved; ! touch ~/other`,
		func(_ context.Context, q cordon.Question) (grant cordon.Grant) {
			if first {
				first, grant = false, q.Grant
			}
			return grant
		})
	r.expect(result.Stdout == "" && len(result.Denials) == 5, result, "five denials")
	r.Sh("cd $OUT; test -L link -a -d keys -a ! -e absent -a ! -e ~/other; grep fixed fixed")

	// The mounts hold by themselves, for a read that the observer is not shown.
	r.policy.Observe = cordon.ObserveWrites
	result, _ = r.asking(`ln -s a $OUT/second; cat $OUT/keys/k`, yes)
	r.expect(result.ExitCode != 0 && result.Stdout == "", result, "no key")
}

func TestAnExactAnswerIsAskedAgainForTheNextFile(t *testing.T) {
	r := newRig(t)
	result, questions := r.asking("echo x >$OUT/a; echo x >>$OUT/a; echo x >$OUT/b", exactly)
	r.expect(!result.Restricted && len(questions) == 2 && slices.Equal(questions[1].Exact.Write, []string{r.Out + "/b"}), result, "a question for each")
}

func TestNobodyIsAskedAboutWhatIsAboveTheCeiling(t *testing.T) {
	r := newRig(t)
	r.policy.Ceiling = cordon.Grant{Write: []string{r.Out + "/a"}}
	result, questions := r.asking("! touch $OUT/b; ! touch ~/.ssh/x; ! curl -s a.test; touch $OUT/a", yes)
	r.expect(result.ExitCode == 0 && len(result.Denials) == 3 && len(questions) == 1 && slices.Equal(questions[0].Grant.Write, []string{r.Out + "/a"}), result, "one question")
}

func TestConnectionsAndTheHostsTempDirectoryAreGrantedInPlace(t *testing.T) {
	r, _ := newNetRig(t)
	port, temp := r.web(), fixture.TempIn(t, "/tmp")
	r.Write(temp+"/f", "host")
	socket, err := net.Listen("unix", temp+"/s")
	fixture.Must(t, err)
	defer socket.Close()
	// The name leads to the loopback, which takes a question of its own.
	result, questions := r.asking(fmt.Sprintf(`curl -sf a.test:%s; curl -sf a.test:%[1]s; py 'socket.socket(socket.AF_UNIX).connect("%s/s")'; cat %[2]s/f; echo x >>%[2]s/f`, port, temp), yes)
	r.expect(result.Stdout == "hellohellohost" && !result.Restricted && result.ExitCode == 0 && len(questions) == 5, result, "five questions, not "+fixture.JSON(questions))
	r.Sh("grep hostx " + temp + "/f")
}

func TestACallThatCannotGoOnIsProposedForAnotherRun(t *testing.T) {
	r := newRig(t)
	result, questions := r.asking("cd $OUT; mkfifo pipe", yes)
	r.expect(result.ExitCode != 0 && len(questions) == 1 && result.Elevation != nil, result, "a proposal")
	r.elevate(result)
	r.works("cd $OUT; mkfifo pipe")
}

func TestWaitingDoesNotCountAgainstTheTimeout(t *testing.T) {
	r := newParallelRig(t)
	r.policy.Limits.Timeout = 2 * time.Second
	result, _ := r.asking("echo x >$OUT/f; echo through; sleep 600", func(ctx context.Context, q cordon.Question) cordon.Grant {
		time.Sleep(r.policy.Limits.Timeout + 200*time.Millisecond)
		return yes(ctx, q)
	})
	r.expect(result.Stdout == "through\n" && result.Status == cordon.StatusTimedOut, result, "the time-out only afterwards")
}

func TestTheQuestionEndsWithTheCommand(t *testing.T) {
	r := newRig(t)
	result, _ := r.asking("touch $OUT/f & until test -e asked; do sleep .02; done", func(ctx context.Context, q cordon.Question) cordon.Grant {
		r.Write("$WS/asked", "")
		<-ctx.Done()
		return q.Grant
	})
	r.expect(len(result.Denials) == 1 && strings.HasSuffix(result.Denials[0].Target, "/f") && slices.Contains(result.Enforcement.Missing, "host-pipes"), result, "the denial")
	r.Sh("test ! -e $OUT/f")
}

func TestALinkMadeWhileThePersonThinksGrantsNothing(t *testing.T) {
	r := newRig(t)
	result, questions := r.asking("echo x >$OUT/f", func(_ context.Context, q cordon.Question) cordon.Grant {
		if q.Exact.Write[0] != r.Out+"/f" {
			return cordon.Grant{}
		}
		r.Sh("touch ~/.bashrc; ln -s ~/.bashrc $OUT/f")
		return q.Exact
	})
	r.expect(result.ExitCode != 0 && len(questions) == 2, result, "a question about the new target")
	r.Sh("test ! -s ~/.bashrc")
}

func TestAQuestionEndsWithItsCaller(t *testing.T) {
	r := newRig(t)
	result, _ := r.asking("touch $OUT/f & until test -e asked; do sleep .02; done; kill -9 $!; until test -e ended; do sleep .02; done",
		func(ctx context.Context, _ cordon.Question) cordon.Grant {
			r.Write("$WS/asked", "")
			<-ctx.Done()
			r.Write("$WS/ended", "")
			return cordon.Grant{}
		})
	r.expect(result.ExitCode == 0 && len(result.Denials) == 1 && result.Denials[0].Count == 1, result, "one denied call")
}

func TestAnotherRepositorysHookIsProposedAloneAndAsProtected(t *testing.T) {
	r := newRig(t)
	r.Sh("git init -q $OUT/other")
	result, questions := r.asking("echo x >$OUT/other/.git/hooks/pre-commit", no)
	rules, err := access.Compile(r.policy, nil)
	fixture.Must(t, err)
	r.expect(rules.Lifted(questions[0].Grant)[r.Out+"/other/.git/hooks/pre-commit"] == cordon.RuleProtected, result, "the hook alone")
}
