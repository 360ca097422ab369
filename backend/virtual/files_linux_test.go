package virtual_test

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/virtual"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// denies wants a script to fail with just this denial. elevates says whether it can be granted.
func (r *rig) denies(script string, op cordon.Op, target string, elevates bool) {
	r.Helper()
	result := r.shell(script)
	r.expect(result.ExitCode != 0 && result.Restricted && len(result.Denials) == 1 && result.Denials[0].Op == op &&
		result.Denials[0].Target == r.Expand(target) && result.Denials[0].Evidence == cordon.EvidenceObserved && result.Denials[0].Program != "" &&
		(result.Elevation != nil) == elevates && !strings.Contains(result.Stdout, fixture.FakeKey),
		result, fmt.Sprint("a denial of ", op, " ", target, " from ", script))
}

func TestAWriteOutsideIsADenialWithNoElevation(t *testing.T) {
	r := newRig(t, virtual.Options{})
	r.Sh("ln -s $OUT out")
	for _, script := range []string{
		"echo x >$OUT/f", "echo x >out/f", "echo x >../out/f", "touch $OUT/f", "cp a.txt $OUT/f", "mv a.txt $OUT/f", "mkdir -p $OUT/f",
		"ln -s x $OUT/f", "tee $OUT/f </dev/null", "sort -o $OUT/f a.txt",
	} {
		r.denies(script, cordon.OpWrite, "$OUT/f", false)
	}
	r.denies("rm -f $OUT/old.txt", cordon.OpWrite, "$OUT/old.txt", false)
	r.denies("echo x >/bin/ls", cordon.OpWrite, "/bin/ls", false)
	r.denies("cat $OUT/../.ssh/id", cordon.OpRead, "$HOME/.ssh/id", false)
	r.prints("rm -f $OUT/missing; test ! -e $OUT/old.txt && test ! -e /etc/passwd && test ! -e out/old.txt && ls ..", "ws\n")
	r.Sh(`test "$(ls $OUT)" = old.txt; test -e a.txt`)
}

func TestThePolicyHoldsInsideTheWorkspace(t *testing.T) {
	r := newRig(t, virtual.Options{})
	r.Write("$WS/sub/.env", fixture.FakeKey)
	r.Write("$WS/keys/id", fixture.FakeKey)
	r.Write("$WS/keys/public", "public\n")
	r.Sh("git init -q nested; mkfifo pipe")
	r.policy.Files.Hide, r.policy.Files.Read = []string{"sub/.env", "keys"}, []string{"keys/public"}
	r.denies("cat sub/.env", cordon.OpRead, "$WS/sub/.env", true)
	r.denies("cp sub/.env /tmp/copy", cordon.OpRead, "$WS/sub/.env", true)
	r.denies("ln -s $PWD/keys /tmp/k; cat /tmp/k/id", cordon.OpRead, "$WS/keys/id", true)
	r.denies("ls keys", cordon.OpRead, "$WS/keys", true)
	r.denies("echo x >keys/new", cordon.OpWrite, "$WS/keys/new", false)
	r.denies("mv sub moved", cordon.OpWrite, "$WS/sub/.env", false)
	r.denies("rm -r sub", cordon.OpWrite, "$WS/sub/.env", false)
	r.denies("mkdir /tmp/d; mv /tmp/d .vscode", cordon.OpWrite, "$WS/.vscode", true)
	r.denies("echo true >nested/.git/hooks/pre-commit", cordon.OpWrite, "$WS/nested/.git/hooks/pre-commit", true)
	r.prints("cat keys/public; test ! -e pipe && test ! -e keys/missing", "public\n")

	result := r.shell("printf '[core]\nfsmonitor = ./x\n' >>nested/.git/config")
	r.expect(result.Restricted && result.Denials[0].Evidence == cordon.EvidenceObserved, result, "a denial at the end")
	r.Sh("if grep fsmonitor nested/.git/config; then exit 1; fi; test -s sub/.env")

	r.policy.Observe = cordon.ObserveOff
	result = r.shell("cat sub/.env || echo x >.envrc")
	r.expect(result.ExitCode != 0 && !result.Restricted && slices.Contains(result.Enforcement.Missing, "denials"), result, "a failure, unreported")
}

func TestChangesComeBackAtTheEnd(t *testing.T) {
	r := newRig(t, virtual.Options{})
	cmd := r.command("bash", "-c", "echo x >new; echo up; exit 3")
	cmd.Stdout = writerFunc(func(data []byte) (int, error) {
		if strings.Contains(r.Sh("ls"), "new") {
			t.Error("the file came early")
		}
		return len(data), nil
	})
	result := r.run(cmd)
	r.expect(result.ExitCode == 3 && slices.Equal(result.Changed, []string{"new"}), result, "the file, in spite of the status")
}

func TestAFileThatTheHostChangedMeanwhileIsKept(t *testing.T) {
	r := newRig(t, virtual.Options{})
	for _, script := range []string{"echo ours >a.txt; echo now", "x=$(cat a.txt); echo now; echo ours >a.txt"} {
		r.Sh("rm a.txt*; echo a >a.txt")
		cmd := r.command("bash", "-c", script)
		cmd.Stdout = writerFunc(func(data []byte) (int, error) {
			r.Write("$WS/a.txt", "theirs\n")
			return len(data), nil
		})
		result := r.run(cmd)
		r.expect(len(result.Conflicts) == 1 && r.Sh("cat a.txt a.txt.conflict-*") == "theirs\nours\n", result, "both versions")
	}
}

func TestNothingElseOfTheHostIsThere(t *testing.T) {
	r := newRig(t, virtual.Options{})
	t.Setenv("FAKE_TOKEN", fixture.FakeKey)
	r.prints("env | grep -c FAKE; command -v curl git zsh; echo $HOME $PATH", "0\n/dev/shm/home /usr/bin:/bin\n")
	// gbash fills the folders on PATH, and has variables that make it follow the host's links.
	r.prints("mkdir bin; PATH=$PWD/bin:$PWD/none:$PATH bash -c ls; ls bin", "a.txt\nbin\n")
	r.prints("GBASH_COMPAT_ROOT=$WS mkdir $WS/made && ls", "a.txt\nbin\nmade\n")
	r.prints("head -c 1 /dev/urandom || head -c 9 /dev/random | wc -c", "9\n")
}

func TestInputIsTakenOnlyAsFarAsItIsRead(t *testing.T) {
	r := newRig(t, virtual.Options{})
	var copied bytes.Buffer
	cmd, stdin := r.command("bash", "-c", "env bash -c true; read x; echo $x | tee /dev/stderr"), strings.NewReader("one\ntwo\n")
	cmd.Stdin, cmd.InputCopy = stdin, &copied
	result := r.run(cmd)
	r.expect(result.Stderr == "one\n" && copied.String() == "one\n" && stdin.Len() == 4, result, "one line")
}

func TestCatWritesInBlocksAndHoldsNothingBack(t *testing.T) {
	r := newRig(t, virtual.Options{})
	stdin, feed := io.Pipe()
	go func() { _, _ = io.WriteString(feed, "a line\n") }()
	var writes []string
	cmd := r.command("cat")
	cmd.Stdin, cmd.Stdout = stdin, writerFunc(func(data []byte) (int, error) {
		writes = append(writes, string(data))
		return len(data), feed.Close()
	})
	result := r.run(cmd)
	r.expect(slices.Equal(writes, []string{"a line\n"}), result, "one write")
	r.prints("cat a.txt >>a.txt || cat <a.txt >>a.txt || cat a.txt", "a\n")
}

func TestReuseKeepsNothingOfARun(t *testing.T) {
	r := pythonRig(t)
	r.prints(`export X=1; f() { :; }; touch /tmp/t ~/h; python3 -c 'import builtins; builtins.x = 1'`, "")
	r.prints(`echo "$X$(ls /tmp)$(ls ~)$(type -t f)"; python3 -c 'import builtins; print(hasattr(builtins, "x"))'`, "\nFalse\n")
}

func TestAResultAdmitsThatOtherFilesAreJustAbsent(t *testing.T) {
	r := newRig(t, virtual.Options{})
	result := r.shell("cat " + r.Out + "/old.txt")
	r.expect(result.ExitCode != 0 && !result.Restricted && slices.Contains(result.Enforcement.Missing, "outside-denials"), result, "a failure, unreported")
}

func TestNewFilesObeyTheUmask(t *testing.T) {
	r := newRig(t, virtual.Options{})
	defer syscall.Umask(syscall.Umask(0o077))
	result := r.shell("echo x >new")
	r.expect(r.Sh("stat -c %a new") == "600\n", result, "a private file")
}
