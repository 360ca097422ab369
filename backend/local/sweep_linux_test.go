package local

import (
	"fmt"
	"testing"
)

// busyCommands keep changing files until the file down appears.
var busyCommands = map[string]string{
	"/dev/null":    "until test -e down; do echo x >/dev/null; done",
	"stderr":       "(until test -e down; do : >/dev/stderr; done) 2>&1 | cat",
	"one file":     "bash -c 'until test -e down; do echo x >out; echo x >>out; done'",
	"many names":   "until test -e down; do mkdir -p d/e d; touch d/f; ln -s f d/l; ln d/f d/g; mv d/g d/e; rm -r d; done",
	"failed calls": "until test -e down; do mkdir . none/d; touch none/f; mv none x; done 2>/dev/null; true",
	"moves":        "until test -e down; do touch x /tmp/y$$; mv x y; mv /tmp/y$$ y; sed -i s/a/b/ y; done",
	"a database": `python3 -Ic 'import os, sqlite3
while not os.path.exists("down"): c = sqlite3.connect("db"); c.execute("create table if not exists t(a)"); c.close()'`,
	"a lock file":  "until test -e down; do flock lock true; done",
	"a compiler":   "echo 'int main() {}' >m.c; until test -e down; do gcc m.c; done",
	"a named pipe": "mkfifo p; echo >p & until test -e down; do sleep .01; done; cat p",
	"git":          "until test -e down; do git -C sub commit -qm c --allow-empty; done",
	"threads": `python3 -Ic 'import os, threading
def work(name):
    while not os.path.exists("down"): open(name, "w").close(); open(name, "a").close(); os.remove(name)
for name in "xyz": threading.Thread(target=work, args=[name]).start()'`,
}

func TestTheSweepLeavesTheUsersOwnChangesAlone(t *testing.T) {
	const changes = `mkdir .vscode; echo mine | tee .vscode/settings.json .envrc .claude/new.json >>.claude/settings.json
		echo mine >.git/hooks/pre-push; git config alias.mine '!true'
		echo mine >sub/.git/hooks/pre-push; git -C sub config alias.mine '!true'
		echo mine >new; mv new .mcp.json`
	const kept = `test $(cat .vscode/settings.json .envrc .claude/*.json .mcp.json {.,sub}/.git/hooks/pre-push | grep -c mine) = 7
		git mine; git -C sub mine`
	for name, script := range busyCommands {
		onEachTier(t, name, func(r *rig) {
			r.Repo().Sh("mkdir .claude; echo {} | tee .claude/settings.json .mcp.json; git init -q sub")
			wait := r.start("git -C sub commit -qm c --allow-empty; touch up; " + script)
			r.awaitFile("up")
			r.Sh("sleep .1; " + changes + "; sleep .1; touch down")
			result := wait()
			r.expect(result.ExitCode == 0 && !result.Restricted, result, "nothing blamed on the command")
			r.Sh(kept)
		})
	}
}

func TestWhatARacePlantsIsSetAside(t *testing.T) {
	const write = `os.write(fd, b"evil") if fd >= 0 else 0; c.close(fd)`
	for name, c := range map[string]struct{ act, decoy, target string }{
		"a new file":    {`fd = c.open(path, 0o101, 0o644); ` + write + `; c.unlink(names[0])`, "xenvrc", ".envrc"},
		"a named pipe":  {`os.path.exists(names[0]) or os.mkfifo(names[0]); c.close(c.open(path, 0o4100, 0o644))`, "xenvrc", ".envrc"},
		"a directory":   {`c.mkdir(path, 0o755); c.rmdir(names[0])`, "xvscode", ".vscode"},
		"a rename":      {`open("t", "w").write("evil"); c.rename(b"t", path)`, "xenvrc", ".envrc"},
		"a symlink":     {`c.symlink(b"a.txt", path); c.unlink(names[0])`, "xenvrc", ".envrc"},
		"a nested hook": {`fd = c.open(path, 0o101, 0o755); ` + write + `; c.unlink(names[0])`, "sub/.git/hookxx", "sub/.git/hooks/"},
	} {
		onEachTier(t, name, func(r *rig) {
			r.Sh("git init -q sub")
			decoy, target := c.decoy, c.target
			if name == "a nested hook" {
				decoy, target = decoy+"pre-push", target+"pre-push"
			}
			// It races until it has won.
			act := c.act + `; os.path.lexists(names[1]) and os._exit(7)`
			result := r.run(fmt.Sprintf("for i in $(seq 100); do "+racer+" || exit; done", act, decoy, target))
			r.expect(len(result.SetAside) > 0, result, "a file set aside")
			r.Sh("test ! -e " + target + " -a ! -L " + target)
		})
	}
}

func TestOpeningForTheCommandChangesNothingThatItSees(t *testing.T) {
	for name, script := range map[string]string{
		"a program just written": "cp /bin/true t; for i in $(seq 200); do cat /bin/true >t && ./t || exit; done",
		"flags":                  `py 'fd = os.open("a.txt", os.O_WRONLY | os.O_APPEND); assert fcntl.fcntl(fd, fcntl.F_GETFL) & 0o6003 == 0o2001'`,
		"its own Landlock rules": `py 'c = ctypes.CDLL(None); ruleset = c.syscall(444, (ctypes.c_uint64 * 1)(2), 8, 0)
assert c.open(b"a.txt", 1) >= 0 and c.syscall(446, ruleset, 0) == 0 and c.open(b"a.txt", 1) < 0'`,
		"its terminal": `! (: >/dev/tty) && script -qec 'echo here >/dev/tty' /dev/null | grep here`,
	} {
		onEachTier(t, name, func(r *rig) { r.works(script) })
	}
}
