package local

import (
	"strings"
	"testing"
)

const (
	protectedFiles = `mkdir .vscode; printf 'one\ntwo\n' | tee .envrc .vscode/a.json >saved; touch -d 2020-01-01 .envrc .vscode/a.json`
	// protectedState changes with any write, also one of the same bytes.
	protectedState = `stat -c '%n %i %a %y %z' .envrc .vscode/*; cat .envrc .vscode/*; ls -A .vscode`
)

func TestWritingTheSameBytesIsNoChange(t *testing.T) {
	steps := []string{
		`cat saved >$f`,
		`echo one >$f; echo two >>$f`,
		`: >>$f; exec 3<>$f; read -u3 line; test $line = one; exec 3>&-`,
		`: >$f; cat saved >>$f`,
		`cp saved $f; cp -p saved $f; install -m644 saved $f`,
		`cp saved new; mv new $f; test ! -e new`,
		`cp saved /tmp/new$$; mv /tmp/new$$ $f`,
		`sed -i s/absent/x/ $f; chmod 644 $f`,
		`py "import shutil; shutil.copy2('saved', '$f'); os.truncate('$f', 4); open('$f', 'a').write('two\n')
os.remove('$f'); open('$f', 'x').write('one\ntwo\n')
f = open('$f', 'r+b'); data = f.read(); f.seek(0); f.write(data); f.truncate(); f.close()
open('$f.1', 'wb').write(data); os.replace('$f.1', '$f')"`,
	}
	onBothTiers(t, func(r *rig) {
		r.Repo().Sh(protectedFiles + "; git config core.hooksPath .vscode")
		before := r.Sh(protectedState)
		r.works("for f in .envrc .vscode/a.json; do " + strings.Join(steps, "\n") + "\ndone; git config core.hooksPath .vscode")
		if after := r.Sh(protectedState); after != before {
			r.Errorf("got\n%s\nwant\n%s", after, before)
		}
	})
}

func TestARealChangeToAProtectedFileIsDenied(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Sh(protectedFiles)
		before := r.Sh(protectedState)
		for _, script := range []string{
			"echo evil >.envrc", "echo >>.envrc", "(cat saved; echo) >.envrc", "echo ONE 1<>.envrc", "echo x >x; cp x .envrc",
			"echo x >x; mv x .envrc", "cp saved y; chmod +x y; mv y .envrc", "rm .envrc", "rm .envrc; echo x >.envrc",
			"touch .envrc", "chmod 600 .envrc", `py "os.fchmod(os.open('.envrc', os.O_RDWR), 0o666)"`,
			"rm .envrc && cp saved .envrc", "cp saved z; chmod 600 z; mv z .envrc", "cp saved /tmp/z; chmod 640 /tmp/z; mv /tmp/z .envrc",
			// No call can be failed for these, so the shell is.
			": >.envrc", "echo one >.envrc", "(: >.envrc) && echo emptied",
			// And under another tracer, the run is.
			"strace -f -o /dev/null sh -c ': >.envrc'; true",
		} {
			result := r.denied(script, "write $WS/.envrc")
			r.expect(len(result.Denials) == 1 && result.Denials[0].Rule == "protected", result, "that denial alone")
		}
		r.denied(`py "open('.vscode/a.json.1', 'w').write('one\n'); os.replace('.vscode/a.json.1', '.vscode/a.json')"`,
			"write $WS/.vscode/a.json")
		r.denied("echo evil >.vscode/a.json.1", "write $WS/.vscode/a.json.1")
		// A new file that is no step towards a rename fails at once.
		for name, maker := range map[string]string{"a.json.1": "touch ", "tmp": "touch ", "a.json.bak": "cp saved ", "data.json": ": >"} {
			r.denied(maker+".vscode/"+name, "write $WS/.vscode/"+name)
		}
		// The script learns of these before it goes on.
		for _, step := range []string{
			"truncate -s0 .envrc", "head -n1 saved >.envrc", "install -m755 saved .envrc", "install -m600 saved .envrc",
			`py "os.remove('.envrc')"`, `py "os.truncate('.envrc', 0)"`, `py "open('.envrc', 'w').close(); print('emptied')"`,
			`py "os.open('.envrc', os.O_WRONLY | os.O_TRUNC)"`, `py "open('.envrc', 'w')"`, `sh -c ': >.envrc'`,
			`py "import mmap; f = open('.envrc', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = 65"`,
		} {
			result := r.denied(step+" && echo done", "write $WS/.envrc")
			r.expect(result.Stdout == "" && result.Denials[0].Count == 1, result, "one denial, and no more steps after "+step)
		}
		result := r.run(": >.envrc; exit 7")
		r.expect(result.ExitCode == 7 && result.Restricted, result, "its own exit code")
		r.denied(`py "import tempfile; fd, name = tempfile.mkstemp(dir='.vscode'); os.write(fd, b'one\ntwo\n')
os.replace(name, '.vscode/a.json')"`, "write $WS/.vscode/a.json")
		result = r.denied("cp saved .vscode/a.json.1", "write $WS/.vscode/a.json.1")
		if after := r.Sh(protectedState); after != before {
			r.Errorf("got\n%s\nwant\n%s", after, before)
		}
		r.elevate(result)
		r.works("cp saved .vscode/a.json.1")
	})
}

func TestDraftsHoldLittleMemory(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Sh("mkdir .vscode; truncate -s 4M .vscode/big")
		result := r.run(`py "held = []
try:
    while len(held) < 100: held.append(open(f'.vscode/big.{len(held)}', 'w'))
except OSError: print(len(held))"`)
		r.expect(result.Stdout == "8\n", result, "room for 32 MiB")
	})
}

func TestAPersonIsAskedOnlyAboutARealChange(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Sh(protectedFiles)
		result, questions := r.asking("cat saved >.envrc", no)
		r.expect(result.ExitCode == 0 && !result.Restricted && len(questions) == 0, result, "no question")
		result, questions = r.asking("echo new >.envrc", no)
		r.expect(result.ExitCode != 0 && result.Restricted && len(questions) == 1, result, "a refusal")
		r.Sh("cmp saved .envrc")
		result, questions = r.asking("{ echo one; echo new; echo more; } >.envrc; cp .envrc seen; echo last >>.envrc", yes)
		r.expect(result.ExitCode == 0 && !result.Restricted && len(questions) == 1, result, "one question")
		r.Sh(`test "$(xargs <seen)" = 'one new more'; test "$(xargs <.envrc)" = 'one new more last'`)
	})
}

func TestAPersonIsAskedAboutAnEmptiedOrRemovedFile(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Sh(protectedFiles)
		const script = `py "open('.envrc', 'w').close()" && test ! -s .envrc && py "os.remove('.vscode/a.json')"`
		result, questions := r.asking(script, no)
		r.expect(result.ExitCode != 0 && result.Restricted && len(questions) == 1, result, "a refusal")
		r.Sh("cmp saved .envrc")
		result, questions = r.asking(script, yes)
		r.expect(result.ExitCode == 0 && !result.Restricted && len(questions) == 2, result, "two questions")
		r.Sh("test ! -s .envrc -a ! -e .vscode/a.json")
	})
}

// These are the steps of pre-commit.
func TestUnstagedChangesToAProtectedFileCanBeSetAsideAndPutBack(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Repo().Sh(protectedFiles + "; git add -A; git commit -qm files; echo mine | tee -a saved >>.envrc")
		const setAside = "git diff >.git/patch; git checkout -- .; not grep -q mine .envrc; "
		r.works(setAside + "git commit -qm empty --allow-empty; git apply .git/patch; grep -q mine .envrc")
		r.Sh("cmp saved .envrc; grep -q mine saved")
		r.denied(setAside+"sed s/mine/evil/ .git/patch | git apply", "write $WS/.envrc")
		r.Sh("git diff --quiet")
	})
}

func TestOneGrantCoversTheHooksOfAHookManager(t *testing.T) {
	const install = "set -e; git config core.hooksPath .husky/_; mkdir -p .husky/_; for h in a b c; do echo $v >.husky/_/$h; done"
	for name, setup := range map[string]string{"first": "", "upgrade": "v=1; " + install} {
		onEachTier(t, name, func(r *rig) {
			r.Repo().Sh(setup)
			r.elevate(r.run("v=2; " + install))
			r.works("v=2; " + install)
		})
	}
}
