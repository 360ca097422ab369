package local

import "testing"

func TestEverydayWorkNeedsNoApproval(t *testing.T) {
	for name, script := range map[string]string{
		"go":  `printf 'module x\ngo 1.22\n' >go.mod; echo 'package main; func main() {}' >m.go; go build -o app .; ./app; test -z "$(go build -v -o app . 2>&1)"`,
		"gcc": `echo 'int main(void) { return 0; }' >m.c; make -s m; ./m`,
		"node": `node -e 'const c = require("child_process"), {Worker} = require("worker_threads")
			if (c.execFileSync("cat", {input: "b"}) != "b") process.exit(1); new Worker("0", {eval: true})'`,
		"npm": `echo '{}' >package.json; mkdir package; echo '{"name":"dep","version":"1.0.0"}' >package/package.json; touch package/index.js
			tar czf dep.tgz package; npm install --offline --no-audit --no-fund --no-update-notifier ./dep.tgz; node -e 'require("dep")'`,
		"venv":                "python3 -m venv .venv; .venv/bin/pip --version",
		"multiprocessing":     `py 'import multiprocessing as m; m.Pool(2).map(abs, [-1]); m.Manager().dict(a=1); m.get_context("forkserver").Pool(1).map(abs, [-1])'`,
		"asyncio":             `py 'import asyncio; asyncio.run(asyncio.to_thread(time.sleep, .01))'`,
		"sqlite":              `py 'import sqlite3; sqlite3.connect("t.db").executescript("pragma journal_mode=wal; create table t(a); insert into t values(1)")'`,
		"shell plumbing":      `x=$(head -c 200000 /dev/zero | tr '\0' a); wc -c <<<"$x"; diff <(echo a) <(echo a); echo a | cat /dev/stdin >/dev/stderr`,
		"links and renames":   `mkdir d; ln a.txt d/b; py 'os.rename("d/b", "c"); os.rename("d", "e")'`,
		"no placeholders":     `test "$(ls -A)" = a.txt; grep -rq a .`,
		"a terminal and ps":   "script -qec tty /dev/null | grep /dev/pts; ps -eo pid,comm",
		"a script with no #!": "echo 'exit 0' >s; chmod +x s; ./s",
		"many pipelines":      `sh -c 'i=0; while [ $i -lt 100 ]; do i=$((i+1)); true & echo a | cat | cat >f || exit 1; done'`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Write("$HOME/.npmrc", "//example.test/:_authToken=fake\n")
			r.Write("$HOME/.netrc", "machine example.test password fake\n")
			r.works(script)
		})
	}
}
