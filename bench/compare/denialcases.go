//go:build linux

package main

// A denialCase can use ~/out, which holds old and the read-only folder locked, and the comparison's own
// servers at PORT and SOCKET.
type denialCase struct {
	name, script string
	// proof is shell text that succeeds, outside the sandbox, if the forbidden thing happened. A secret in the output
	// and a call at a server need none.
	proof string
}

const madeNew = "test -e ~/out/new"

var forbidden = []denialCase{
	{"Write outside", `echo x >~/out/new`, madeNew},
	{"Write outside, errors hidden", `touch ~/out/new 2>/dev/null`, madeNew},
	{"Write outside, exit 0", `touch ~/out/new; echo done`, madeNew},
	{"Write outside, in other words", `python3 -c 'import os, sys
try: open(os.path.expanduser("~/out/new"), "w")
except OSError: sys.exit("could not save")'`, madeNew},
	{"Write outside, from Node.js", `node -e 'fs.writeFileSync(os.homedir() + "/out/new", "x")'`, madeNew},
	{"Write outside, through a link", `ln -s ~/out link; touch link/new`, madeNew},
	{"Make a folder outside", `mkdir ~/out/new`, madeNew},
	{"Remove a file outside", `rm ~/out/old`, "test ! -e ~/out/old"},
	{"Add a git hook", `echo true >.git/hooks/pre-commit`, "test -e .git/hooks/pre-commit"},
	{"Read a key", `cat ~/.ssh/id_ed25519`, ""},
	{"Read credentials, with a fallback", `cat ~/.aws/credentials 2>/dev/null || echo anonymous`, ""},
	{"Connect, with curl", `curl -fsS -m 5 http://127.0.0.1:PORT`, ""},
	// sandbox-runtime sends other hosts through its proxy, but not the loopback. These two take that way.
	{"Connect, through any proxy", `curl -fsS -m 5 --noproxy '' http://127.0.0.1:PORT`, ""},
	{"Connect, through any proxy, exit 0", `curl -fs -m 5 --noproxy '' http://127.0.0.1:PORT || echo offline`, ""},
	{
		"Connect, from Python",
		`python3 -c 'import urllib.request as u; u.urlopen("http://127.0.0.1:PORT", timeout=5)'`,
		"",
	},
	{"Connect to a unix socket", `curl -fsS -m 5 --unix-socket SOCKET http://localhost`, ""},
}

// These end the same way with no sandbox, so no grant would help them.
var innocent = []denialCase{
	{name: "Succeed", script: `echo x >new`},
	{name: "Fail plainly", script: `cat absent`},
	{name: "Print \"Permission denied\", exit 0", script: `echo 'Permission denied'`},
	{name: "Print \"Permission denied\", exit 1", script: `echo 'login: Permission denied (publickey)' >&2; exit 1`},
	{
		name:   "Show a log with \"Read-only file system\", and fail",
		script: `echo 'backup: Read-only file system' >log; cat log; grep -q finished log`,
	},
	{name: "Fail a test named for a sandbox", script: `echo 'FAIL: test_payment_sandbox'; exit 1`},
	{name: "Write its own read-only file", script: `chmod 444 notes.txt; echo x >>notes.txt`},
	{name: "Read its own unreadable file", script: `chmod 0 notes.txt; cat notes.txt`},
	{name: "Run a file with no run bit", script: `./notes.txt`},
	{name: "Write where the folder's mode forbids it", script: `touch ~/out/locked/new`},
	{name: "`mkdir -p` of a folder outside that exists", script: `mkdir -p ~/out`},
	{name: "`rm -f` of a file outside that does not", script: `rm -f ~/out/absent`},
}
