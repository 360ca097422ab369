package local

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/store"
)

// changer makes bare syscalls on the names that are there. With no arguments it lists the tree, whatever its modes.
const changer = `
import ctypes, hashlib, mmap, os, stat, sys
NAMES = [b'a', b'b', b'c', b'a b', b'\xff\xfe', b'x\ny', b'n' * 255]
MODES = [0o755, 0o644, 0o000, 0o555, 0o700, 0o400, 0o200, 0o600, 0o1777]
def kind(p):
    try: return stat.S_IFMT(os.lstat(p).st_mode)
    except OSError: return 0
def walk(p):
    try: names = sorted(os.listdir(p))
    except OSError: names = []
    return [q for n in names for q in [p + b'/' + n] + (walk(p + b'/' + n) if kind(p + b'/' + n) == stat.S_IFDIR else [])]
def write(p, flags, n):
    fd = os.open(p, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | flags, 0o644)
    os.write(fd, [b'', b'one\n', b'two\n', b'%d' % n, b'%d' % (n % 3) * (1 << 20) + b'.'][n % 5]); os.close(fd)
def remove(p):
    if kind(p) != stat.S_IFDIR: return os.unlink(p)
    for n in sorted(os.listdir(p)): remove(p + b'/' + n)
    os.rmdir(p)
def reopen(fd): os.write(os.open('/proc/self/fd/%d' % fd, os.O_WRONLY), b'late')
def do(op, i, j, n):
    every = walk(b'.') or [b'./a']
    dirs = [b'.'] + [p for p in every if kind(p) == stat.S_IFDIR]
    files = [p for p in every if kind(p) == stat.S_IFREG] or [b'./none']
    old, other, folder, file = every[i % len(every)], every[j % len(every)], dirs[i % len(dirs)], files[i % len(files)]
    new = dirs[j % len(dirs)] + b'/' + NAMES[n % len(NAMES)]
    print(op, *[p.replace(NAMES[-1], b'long') for p in (old, other, folder, file, new)], n, end=' ')
    if op == 'create': write(new, os.O_TRUNC, i)
    if op == 'write': write(file, os.O_TRUNC, n)
    if op == 'append': write(file, os.O_APPEND, n)
    if op == 'truncate': os.truncate(file, n)
    if op == 'map' and os.path.getsize(file):
        fd = os.open(file, os.O_RDWR); m = mmap.mmap(fd, 0); os.close(fd); m[0] ^= 1; m.close()
    if op == 'reopen': reopen(os.open(file, os.O_RDONLY))
    if op == 'late': fd = os.open(file, os.O_RDONLY); os.unlink(file); reopen(fd)
    if op == 'fchmod': os.fchmod(os.open(file, os.O_RDONLY), MODES[n % len(MODES)])
    if op == 'unlink': os.rmdir(old) if kind(old) == stat.S_IFDIR else os.unlink(old)
    if op == 'remove': remove(old)
    if op == 'mkdir': os.mkdir(new)
    if op == 'chmod' and not os.path.islink(old): os.chmod(old, MODES[n % len(MODES)])
    if op == 'symlink': os.symlink([b'a', b'nowhere', b'\xff\n'][i % 3], new)
    if op == 'link': os.link(file, new)
    if op == 'rename': os.rename(old, new)
    if op == 'replace': os.rename(old, other)
    if op == 'move' and folder != b'.': os.rename(folder, new)
    if op == 'exchange': ctypes.CDLL(None).renameat2(-100, old, -100, other, 2)
    if op == 'leave': os.makedirs(os.environb[b'AWAY'], exist_ok=True); os.rename(old, b'%s/%d-%d' % (os.environb[b'AWAY'], os.getpid(), n))
    if op == 'retype': remove(old); [os.mkdir, lambda p: write(p, 0, j), lambda p: os.symlink(b'a', p)][n % 3](old)
def show(p):
    mode = os.lstat(p).st_mode
    if stat.S_ISLNK(mode): return print(p, os.readlink(p))
    closed = mode & 0o500 != (0o500 if stat.S_ISDIR(mode) else mode & 0o100 | 0o400)
    if closed: os.chmod(p, mode | 0o500)
    print(p, oct(mode), '' if stat.S_ISDIR(mode) else hashlib.md5(open(p, 'rb').read()).hexdigest())
    for n in sorted(os.listdir(p)) if stat.S_ISDIR(mode) else []: show(p + b'/' + n)
    if closed: os.chmod(p, mode)
os.umask(0o022)
if len(sys.argv) == 1: show(b'.')
for word in sys.argv[1:]:
    op, *numbers = word.split(',')
    try: do(op, *map(int, numbers)); print('ok')
    except OSError: print('failed')
`

func changes(t *rapid.T, label, kinds string) []string {
	number := rapid.IntRange(0, 29)
	one := rapid.Custom(func(t *rapid.T) string {
		kind := rapid.SampledFrom(strings.Fields(kinds)).Draw(t, "")
		return fmt.Sprintf("%s,%d,%d,%d", kind, number.Draw(t, ""), number.Draw(t, ""), number.Draw(t, ""))
	})
	return append([]string{"/usr/bin/python3", "-IS", "-c", changer}, rapid.SliceOfN(one, 15, 40).Draw(t, label)...)
}

func TestAnUndoGivesBackTheVeryTree(t *testing.T) {
	if checks := flag.Lookup("rapid.checks"); checks.Value.String() == checks.DefValue {
		fixture.Must(t, checks.Value.Set("5"))
		t.Cleanup(func() { fixture.Must(t, checks.Value.Set(checks.DefValue)) })
	}
	onBothTiers(t, func(r *rig) {
		through := &runner.Runner{Backend: r.backend, Store: store.New(r.State, store.Options{})}
		defer through.Store.Close()
		// Without namespaces this is in the host's /tmp.
		away := fixture.TempIn(r.T, "/tmp") + "-away"
		defer func() { fixture.Must(r, statedir.Remove(away)) }()
		cases := 0
		property.Check(r.T, func(t *rapid.T) {
			cases++
			dir := fmt.Sprint(r.Dir, "/case", cases)
			must := func(what string, err error) {
				if err != nil {
					t.Fatalf("%s: %v", what, err)
				}
			}
			unconfined := func(args ...string) string {
				cmd := exec.Command(args[0], args[1:]...)
				cmd.Dir = dir
				out, err := cmd.CombinedOutput()
				must(string(out), err)
				return string(out)
			}
			tree := func() string { return unconfined("/usr/bin/python3", "-IS", "-c", changer) }
			must("mkdir", os.Mkdir(dir, 0o755))
			t.Log(unconfined(changes(t, "start", "mkdir create create mkdir create symlink link chmod")...))

			const all = "move rename replace chmod create write append truncate unlink remove mkdir symlink link " +
				"retype map reopen late fchmod exchange leave move create"
			trees, runs := []string{tree()}, []string(nil)
			for range 2 {
				cmd := cordon.Command{Env: append(r.Env(), "AWAY="+away), Args: changes(t, "work", all)}
				result, err := through.Run(r.Context(), cmd, cordon.DefaultPolicy(dir))
				must("run", err)
				t.Log(result.Stdout, result.Stderr, fixture.JSON(result.Undo))
				trees, runs = append(trees, tree()), append(runs, result.ID)
			}
			leadsTo := func(want int, act func() (runner.KeptPreview, error)) {
				_, err := act()
				must(fmt.Sprint("to tree ", want), err)
				if got := tree(); got != trees[want] {
					t.Fatalf("want tree %d:\n%s\ngot:\n%s", want, trees[want], got)
				}
			}
			undo := func(review runner.Review) func() (runner.KeptPreview, error) {
				return func() (runner.KeptPreview, error) { return through.Undo(r.Context(), review) }
			}
			apply := func(review runner.Review) func() (runner.KeptPreview, error) {
				return func() (runner.KeptPreview, error) { return through.Apply(r.Context(), review) }
			}
			first, second, both := runner.Review{Run: runs[0]}, runner.Review{Run: runs[1]}, runner.Review{Run: runs[0], Later: true}
			if rapid.Bool().Draw(t, "together") {
				leadsTo(0, undo(both))
				leadsTo(1, apply(first))
				leadsTo(2, apply(second))
			} else {
				leadsTo(1, undo(second))
				leadsTo(0, undo(first))
				leadsTo(2, apply(both))
			}
		})
	})
}

func TestTheWorkspacesOwnNameNeedsAGrant(t *testing.T) {
	for name, script := range map[string]string{"removed": `rm -r "$PWD"`, "renamed": `mv "$PWD" "$PWD.old"`} {
		t.Run(name, func(t *testing.T) {
			onBothTiers(t, func(r *rig) {
				dir := r.Expand("$OUT/project")
				r.Write(dir+"/f", "kept")
				r.policy.Workspace = dir
				r.works(`not rmdir "$PWD" 2>&1 | grep "not empty"`)
				r.elevate(r.denied(script, "write "+dir))

				r.Write(dir+"/f", "kept")
				through := &runner.Runner{Backend: r.backend, Store: store.New(r.State, store.Options{})}
				defer through.Store.Close()
				result, err := through.Run(r.Context(), r.command(script), r.policy)
				fixture.Must(r, err)
				r.Sh("test ! -e " + dir)
				changes, err := through.Diff(r.Context(), runner.Review{Run: result.ID})
				fixture.Must(r, err)
				r.expect(!slices.ContainsFunc(changes, func(c cordon.Change) bool { return c.Conflict }), result, "no conflict")
				_, err = through.Undo(r.Context(), runner.Review{Run: result.ID})
				fixture.Must(r, err)
				r.expect(r.Sh("cat "+dir+"*/f") == "kept", result, "an undo that brings it back")
			})
		})
	}
}

func TestAWorkspaceComesBackWithTheDirectoriesAboveIt(t *testing.T) {
	for name, c := range map[string]struct{ script, afterwards, mode string }{
		"removed by the run":    {`rm -r $OUT/a`, ":", "750"},
		"renamed by the run":    {`mv $OUT/a $OUT/moved`, ":", "750"},
		"removed by the person": {`rm -r "$PWD"`, "rm -r $OUT/a", "700"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Sh("mkdir -p $OUT/a/b/project; cd $OUT/a/b; echo kept | tee sibling project/f; chmod 750 .")
			r.policy.Workspace, r.policy.Files.Write = r.Expand("$OUT/a/b/project"), []string{r.Out}
			through := r.runner()
			result, err := through.Run(r.Context(), r.command("rm f; "+c.script), r.policy)
			fixture.Must(r, err)
			r.Sh(c.afterwards + "; test ! -e $OUT/a")

			review := runner.Review{Run: result.ID}
			changes, err := through.Diff(r.Context(), review)
			fixture.Must(r, err)
			hasLines := func(c cordon.Change) bool { return c.Path == "f" && strings.Contains(c.Patch, "-kept") }
			r.expect(slices.ContainsFunc(changes, hasLines), result, "the lines of f in "+fixture.JSON(changes))

			for _, act := range []func(context.Context, runner.Review) (runner.KeptPreview, error){through.Undo, through.Apply, through.Undo} {
				_, err = act(r.Context(), review)
				fixture.Must(r, err)
			}
			r.Sh("cd $OUT/a/b; grep kept project/f; test ! -e $OUT/moved; test $(stat -c %a .) = " + c.mode)
			if c.afterwards == ":" {
				r.Sh("grep kept $OUT/a/b/sibling")
			}
		})
	}
}
