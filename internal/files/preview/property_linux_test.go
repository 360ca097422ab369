package preview_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
	"github.com/cordon-run/cordon/runner"
)

// operator makes bare system calls, where mv would hide a rename that fails. It picks among
// the names that are there, so that most operations do something, and prints how each went.
const operator = `
import os, stat, sys
NAMES = [b'a', b'b', b'c', b'a b', b'-', b'\xff\xfe', b'x\ny', b'\xc3\xa9"\\%41', b'a.b', b'n' * 255]
MODES = [0o755, 0o644, 0o000, 0o555, 0o700, 0o400, 0o300, 0o600, 0o1777]
def isdir(p):
    try: return stat.S_ISDIR(os.lstat(p).st_mode)
    except OSError: return False
def walk(p):
    try: names = sorted(os.listdir(p))
    except OSError: names = []
    return [q for n in names for q in [p + b'/' + n] + (walk(p + b'/' + n) if isdir(p + b'/' + n) else [])]
def write(p, flags, n):
    fd = os.open(p, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | flags, 0o644)
    os.write(fd, [b'', b'one\n', b'two\n', b'\0\1', b'%d' % n][n % 5]); os.close(fd)
def remove(p):
    if not isdir(p): return os.unlink(p)
    for n in sorted(os.listdir(p)): remove(p + b'/' + n)
    os.rmdir(p)
def do(op, i, j, n):
    every = walk(b'.') or [b'./a']
    folders = [b'.'] + [p for p in every if isdir(p)]
    old, other, folder = every[i % len(every)], every[j % len(every)], folders[i % len(folders)]
    new = folders[j % len(folders)] + b'/' + NAMES[n % len(NAMES)]
    target = [b'a', b'nowhere', b'..', b'../out/old.txt', b'/etc', b'\xff\n'][i % 6]
    print(op, *[p.replace(NAMES[-1], b'long') for p in (old, other, folder, new)], n, end=' ')
    if op == 'create': write(new, os.O_TRUNC, i)
    if op == 'write': write(old, os.O_TRUNC, n)
    if op == 'append': write(old, os.O_APPEND, n)
    if op == 'truncate' and not os.path.islink(old): os.truncate(old, n)
    if op == 'unlink': os.rmdir(old) if isdir(old) else os.unlink(old)
    if op == 'remove': remove(old)
    if op == 'mkdir': os.mkdir(new)
    if op == 'chmod' and not os.path.islink(old): os.chmod(old, MODES[n % len(MODES)])
    if op == 'link': os.symlink(target, new)
    if op == 'rename': os.rename(old, new)
    if op == 'replace': os.rename(old, other)
    if op == 'move' and folder != b'.': os.rename(folder, new)
    if op == 'retype': remove(old); [os.mkdir, lambda p: write(p, 0, j), lambda p: os.symlink(target, p)][n % 3](old)
os.umask(0o022)
for word in sys.argv[1:]:
    op, *numbers = word.split(',')
    try: do(op, *map(int, numbers)); print('ok')
    except OSError: print('failed')
`

func operations(t *rapid.T, label, kinds string) []string {
	number := rapid.IntRange(0, 29)
	one := rapid.Custom(func(t *rapid.T) string {
		return fmt.Sprintf("%s,%d,%d,%d", rapid.SampledFrom(strings.Fields(kinds)).Draw(t, ""), number.Draw(t, ""), number.Draw(t, ""), number.Draw(t, ""))
	})
	return append([]string{"/usr/bin/python3", "-IS", "-c", operator}, rapid.SliceOfN(one, 12, 40).Draw(t, label)...)
}

func TestPreviewThenApplyIsTheSameAsRunningIt(t *testing.T) {
	if checks := flag.Lookup("rapid.checks"); checks.Value.String() == checks.DefValue {
		fixture.Must(t, checks.Value.Set("8")) // each is four sandboxes
	}
	r, cases := newRig(t, overlay), 0
	property.Check(t, func(t *rapid.T) {
		start := operations(t, "start", "mkdir create mkdir create create link chmod")
		work := cordon.Command{Env: r.Env(), Args: operations(t, "work", "move rename replace chmod create write append truncate unlink remove mkdir link retype")}
		must := func(what string, err error) {
			if err != nil {
				t.Fatalf("%s on %s: %v", what, r.view, err)
			}
		}
		same := func(what, got, want string) {
			if got != want {
				t.Fatalf("%s on %s:%s", what, r.view, differ(got, want))
			}
		}
		cases++
		direct, previewed := fmt.Sprint(r.Dir, "/direct", cases), fmt.Sprint(r.Dir, "/previewed", cases)
		for _, dir := range []string{direct, previewed} {
			fill := exec.Command(start[0], start[1:]...)
			fill.Dir = dir
			must("mkdir", os.Mkdir(dir, 0o755))
			must("fill", fill.Run())
		}
		r.use(overlay)
		plain, err := r.Runner.Run(r.Context(), work, cordon.DefaultPolicy(direct))
		must("run", err)
		t.Log(plain.Stdout)
		same("errors", plain.Stderr, "")
		old, want := tree(previewed), tree(direct)
		for _, view := range views {
			r.use(view)
			result, err := r.RunPreview(r.Context(), work, cordon.DefaultPolicy(previewed))
			must("preview", err)
			same("output", result.Stdout+result.Stderr, plain.Stdout)
			same("preview", tree(previewed), old)
			review := runner.Review{Run: result.ID}
			_, err = r.Diff(r.Context(), review)
			must("diff", err)
			// A second round is the same on any view.
			for range map[string]int{overlay: 2, mounted: 1, moved: 1}[view] {
				_, err = r.Apply(r.Context(), review)
				must("apply", err)
				same("apply", tree(previewed), want)
				_, err = r.Undo(r.Context(), review)
				must("undo", err)
				same("undo", tree(previewed), old)
			}
			_, err = r.Discard(r.Context(), review)
			must("discard", err)
		}
	})
	r.check(r.Sh("cat $OUT/*; find ~/state/scratch ~/state/previews/* -mindepth 1 ! -name due") == "old\n", "something is left")
}
