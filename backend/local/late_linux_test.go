package local

import (
	"context"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// meanwhile has the host act while a command runs, and then lets the command go on with a script.
func (r *rig) meanwhile(host, script string) *cordon.Result {
	r.Helper()
	wait := r.start("touch started; until test -e done; do sleep .01; done; set -e; " + script)
	r.awaitFile("started")
	r.Sh(host + "; touch $WS/done")
	result := wait()
	r.Sh("rm started done")
	return result
}

// No listener sees these opens, so only the kernel can stop them.
const readInALoop = `import os, sys
dir = os.open(sys.argv[1], os.O_PATH)
def show(name):
    try:
        return os.read(os.open(name, os.O_RDONLY, dir_fd=dir), 100)
    except OSError:
        return b""
seen = {show("plain")}
open("started", "w").close()
while not os.access("done", os.F_OK):
    seen.update(show(name) for _ in range(100) for name in sys.argv[2:])
print(seen)`

func TestAHiddenFileThatTheHostReplacesIsNeverRead(t *testing.T) {
	for name, c := range map[string]struct{ dir, file, before string }{
		"replaced":     {"$HOME", ".netrc", "echo FAKEKEY >.netrc"},
		"created":      {"$HOME", ".netrc", ""},
		"masked":       {"$HOME", ".npmrc", "echo _authToken=" + fixture.FakeKey + " >.npmrc"},
		"in a sibling": {"$WS/../other", ".env", "echo KEY=FAKEKEY >.env"},
	} {
		t.Run(name, func(t *testing.T) {
			onBothTiers(t, func(r *rig) {
				r.Sh("mkdir -p " + c.dir + "; cd " + c.dir + "; echo innocent >plain; " + c.before)
				r.Write("$WS/loop.py", readInALoop)
				wait := r.start("python3 -I loop.py " + c.dir + " " + c.file + " " + c.file + ".new")
				r.awaitFile("started")
				r.Sh(strings.ReplaceAll("cd "+c.dir+"; for _ in {1..10}; do echo _authToken="+fixture.FakeKey+
					" >FILE.new; mv FILE.new FILE; done; touch $WS/done", "FILE", c.file))
				result := r.withoutKey(wait())
				r.expect(strings.Contains(result.Stdout, "innocent"), result, "the file beside it")
			})
		})
	}
}

func TestReadingAReplacedHiddenFileIsADenial(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Write("$HOME/.netrc", "old")
		result := r.withoutKey(r.meanwhile("echo FAKEKEY >~/new; mv ~/new ~/.netrc", "cat ~/.netrc"))
		r.expect(len(result.Denials) == 1 && result.Denials[0].Target == r.Dir+"/.netrc", result, "a denial")
	})
}

func TestWhatTheHostAddsBesideAHiddenFileCanBeRead(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Sh("cd; echo old >.inputrc; mkdir tool; echo old >tool/f")
		const host = `cd; echo 1 >notes; (umask 077; echo 2 >t); mv t .inputrc; mkdir -p new/sub; echo 3 >new/sub/f
			mv tool old; mkdir tool; echo 4 >tool/f`
		result := r.meanwhile(host, "cat ~/notes ~/.inputrc ~/new/sub/f ~/tool/f ~/old/f; cd ~/new; cp -r sub $WS; cat $WS/sub/f")
		r.expect(result.Stdout == "1\n2\n3\n4\nold\n3\n" && !result.Restricted, result, "each file")
	})
}

func TestANewFileThatLooksLikeASecretsDraftIsADenial(t *testing.T) {
	for name, host := range map[string]string{
		".netrc.tmp": "echo FAKEKEY >~/.netrc.tmp",
		"sedAbc123":  "umask 077; echo FAKEKEY >~/sedAbc123",
	} {
		t.Run(name, func(t *testing.T) {
			onBothTiers(t, func(r *rig) {
				result := r.withoutKey(r.meanwhile(host, "cat ~/"+name))
				r.expect(len(result.Denials) == 1 && result.Denials[0].Rule == cordon.RuleHidden, result, "a denial")
				r.elevate(result)
				r.Sh("rm ~/" + name)
				result = r.meanwhile(host, "cat ~/"+name)
				r.expect(result.Stdout == "FAKEKEY\n" && !result.Restricted, result, "the granted file")
			})
		})
	}
}

func TestAProgramThatTheHostAddsBesideAHiddenFileRunsNextTime(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		result := r.meanwhile("mkdir ~/tool; cp /bin/true ~/tool", "~/tool/true")
		r.expect(len(result.Denials) == 1 && result.Denials[0].Rule == cordon.RuleNewProgram, result, "a denial")
		r.works("~/tool/true")
	})
}

const installAndRun = `mkdir -p ~/.tool/bin; cp /bin/true ~/.tool/bin; ~/.tool/bin/true; echo x >~/.tool/f; grep -rq x ~/.tool
	py 'open(os.path.expanduser("~/.tool/db"), "w+")'`

func TestAProgramRunsFromANewGrantedDirectory(t *testing.T) {
	r := newRig(t)
	r.policy.Files.Write = []string{"~/.tool"}
	r.works(installAndRun)
	r.works("rm -r ~/.tool; " + installAndRun)
}

func TestAProgramRunsFromADirectoryThatIsGrantedInPlace(t *testing.T) {
	r := newRig(t)
	result, questions := r.asking("umask 027; "+installAndRun, yes)
	r.expect(result.ExitCode == 0 && !result.Restricted && len(questions) == 1, result, "success after one question")
	r.Sh("test $(stat -c %a ~/.tool) = 750")

	r.Sh("cp /bin/true ~/.ssh")
	result, _ = r.asking("ls ~/.ssh; ~/.ssh/true", yes)
	r.expect(result.ExitCode == 0 && !result.Restricted, result, "a program from a hidden directory")
}

func TestADirectoryThatGetsNoRuleInPlaceIsGrantedForASecondRun(t *testing.T) {
	r := newRig(t)
	r.Sh("chmod g+s ~") // which a spare would not inherit
	result, _ := r.asking(installAndRun, yes)
	r.expect(result.ExitCode != 0 && result.Restricted, result, "a denial")
	r.Sh("test -g ~/.tool; rm -r ~/.tool")
	r.elevate(result)
	r.works(installAndRun)
}

func TestGitFollowsAnIgnoreFileThatTheHostReplacesAboveTheWorkspace(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Sh("git init -q; mkdir app other; echo KEY=FAKEKEY >other/.env; touch .gitignore app/output")
		r.Workspace += "/app"
		r.policy.Workspace = r.Workspace
		result := r.meanwhile("cd $WS/..; echo output >new; mv new .gitignore", "git check-ignore output")
		r.expect(result.Stdout == "output\n" && result.Stderr == "", result, "the new rule")
	})
}

func TestAGrantedFileCanBeReadAfterItIsReplaced(t *testing.T) {
	r := newRig(t)
	r.Write("$HOME/.state", "old")
	r.policy.Files.Write = []string{"~/.state"}
	r.works(`echo new >next; mv next ~/.state; grep new ~/.state; cp -a ~/.state copy; py 'open(os.path.expanduser("~/.state"), "r+").read()'`)
}

func TestAGrantedProgramRunsAfterItIsRebuilt(t *testing.T) {
	r := newRig(t)
	r.Sh("cp /bin/false ~/tool")
	r.policy.Files.Write = []string{"~/tool"}
	r.works("rm ~/tool; cp /bin/true ~/tool; ~/tool")
}

func TestWhatIsInADirectoryThatCannotBeListedCanBeUsed(t *testing.T) {
	for _, noTripwires := range []bool{false, true} {
		r := newRig(t)
		r.backend.noTripwires = noTripwires
		r.Sh("mkdir -p ~/.config/tool; cp /bin/true ~/.config/tool; echo FAKEKEY >~/.config/key; chmod 311 ~/.config")
		r.policy.Files.Hide = append(r.policy.Files.Hide, "~/.config/key")
		r.works(`~/.config/tool/true; py 'os.open("true", 0, dir_fd=os.open(os.path.expanduser("~/.config/tool"), 0))'`)
		r.withoutKey(r.denied("cat ~/.config/key", "read $HOME/.config/key"))
		r.Sh("chmod 755 ~/.config")
	}
}

func TestAReadOnlyPreviewShowsAWorkspaceWithAHiddenFile(t *testing.T) {
	r := newRig(t)
	r.Sh("mkdir -p ~/layer/upper ~/layer/work; echo FAKEKEY >.env; echo plain >notes; cp /bin/true .")
	r.policy.Mode = cordon.ModeReadOnly
	r.policy.Files.Hide = append(r.policy.Files.Hide, ".env")
	layer := mounts.Step{Kind: mounts.Overlay, Target: r.Workspace, Source: r.Dir + "/layer"}
	layer.Layers = []string{r.Workspace}
	cmd := r.command("./true && cat notes .env")
	prepared, err := r.backend.PrepareLayered(t.Context(), cmd, r.policy, []mounts.Step{layer})
	fixture.Must(t, err)
	defer prepared.Close()
	result, err := prepared.Run(t.Context())
	fixture.Must(t, err)
	r.expect(result.Stdout == "plain\n" && len(result.Denials) == 1, result, "all but the hidden file")
}

func TestAFileThatReplacesASymlinkToAHiddenOneIsHidden(t *testing.T) {
	for _, name := range []string{".netrc", "tool/token"} {
		t.Run(name, func(t *testing.T) {
			onBothTiers(t, func(r *rig) {
				link := "ln -sf ~/dotfiles/secret ~/" + name
				r.Sh("cd; mkdir dotfiles tool; echo old >dotfiles/secret; " + link)
				r.policy.Files.Hide = append(r.policy.Files.Hide, "~/tool/token")
				save := "sed -i s/old/FAKEKEY/ ~/" + name
				result := r.withoutKey(r.meanwhile(save, "cat ~/"+name))
				r.expect(len(result.Denials) == 1 && result.Denials[0].Rule == cordon.RuleHidden, result, "a denial")

				r.Sh(link)
				r.policy.Files.Read = []string{"~/" + name}
				result = r.meanwhile(save, "cat ~/"+name)
				r.expect(result.Stdout == "FAKEKEY\n" && !result.Restricted, result, "the granted file")
			})
		})
	}
}

func TestANewSecretIsGrantedInPlaceAfterOneQuestion(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		first := true
		result, questions := r.asking("touch $OUT/f; cat ~/.netrc.tmp ~/.netrc.tmp",
			func(ctx context.Context, q cordon.Question) cordon.Grant {
				if first {
					r.Write("$HOME/.netrc.tmp", "new")
				}
				first = false
				return yes(ctx, q)
			})
		r.expect(result.Stdout == "newnew" && len(questions) == 2, result, "the file after its question")
	})
}
