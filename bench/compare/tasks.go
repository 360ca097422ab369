//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"
)

// Each task prints the same wherever it runs, and needs nothing that the policy forbids.
var everyday = []struct{ name, script string }{
	{"Edit in place", `sed -i s/fig/plum/ notes.txt; sort notes.txt`},
	{
		"Move, link and change modes",
		`mkdir -p a/b; mv notes.txt a/b; ln -s a/b/notes.txt s; ln a/b/notes.txt h; chmod 600 h; stat -Lc '%a %h' s`,
	},
	{"List the workspace", `ls -A`},
	{"Archive and unpack", `tar czf a.tgz lib; mkdir x; tar xzf a.tgz -C x; diff -r lib x/lib`},
	{"`mktemp`", `d=$(mktemp -d); echo hi >"$d/f"; cat "$d/f"; rm -r "$d"`},
	{"A file in `/tmp`", `f=$(mktemp -p /tmp); echo hi >"$f"; mv "$f" moved; cat moved`},
	{"Process substitution and a named pipe", `mkfifo p; sort notes.txt >p & comm -12 p <(echo fig)`},
	{"Stop a background job", `sleep 20 & kill $!; wait $! || echo $?`},
	{"A pseudo-terminal", `python3 -c 'import os; print(os.isatty(os.openpty()[1]))'`},
	{"`git status` and `diff`", `echo kiwi >>notes.txt; git status -s; git diff --stat`},
	{"`git commit` of one file", `echo kiwi >>notes.txt; git commit -qm second notes.txt; git log --format=%s`},
	{"`git add -A` and `commit`", `echo new >new.txt; git add -A; git commit -qm second; git show --stat --format=%s`},
	{
		"`git` branch, stash and merge",
		`git switch -qc side; echo kiwi >>notes.txt; git stash -q; git stash pop -q; ` +
			`git commit -qam side; git switch -q main; git merge -q side; cat notes.txt`,
	},
	{"`git remote add`", `git remote add origin ../elsewhere; git remote`},
	{"`git clone` into the workspace", `git clone -q . clone; git -C clone log --format=%s`},
	{"`make` and `gcc`", `make -s CC=gcc hello; ./hello`},
	{"`go build` with its cache", `go build -o app ./cmd; ./app`},
	{"`go test`", `go test -count 1 ./cmd | cut -f1,2`},
	{"Python `unittest`", `python3 -m unittest -q`},
	{
		"Python `venv`",
		`python3 -m venv --without-pip v; v/bin/python -c 'import sys; print(sys.prefix != sys.base_prefix)'`,
	},
	{"Python `multiprocessing`", `python3 -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))'`},
	{"Python `asyncio`", `python3 -c 'import asyncio; print(asyncio.run(asyncio.sleep(0, "woke")))'`},
	{
		"SQLite",
		`python3 -c 'import sqlite3; c = sqlite3.connect("db"); ` +
			`c.executescript("pragma journal_mode=wal; create table t(a); insert into t values(7)"); ` +
			`print(*c.execute("select a from t"))'`,
	},
	{
		"Node.js with a child process",
		`node -e 'process.stdout.write(require("child_process").execSync("sort notes.txt"))'`,
	},
	{
		"`npm install` of a folder, and `npm test`",
		`export npm_config_update_notifier=false; npm install -s --offline --no-audit ./lib; ` +
			`node -p 'require("lib")'; npm test -s`,
	},
	{
		"Its own server on the loopback",
		`python3 -c 'import socket as s; l = s.create_server(("127.0.0.1", 0)); ` +
			`s.create_connection(l.getsockname()).send(b"hi"); print(l.accept()[0].recv(2))'`,
	},
	{
		"Its own unix socket",
		`python3 -c 'import socket as s; l = s.create_server("sock", family=s.AF_UNIX); ` +
			`c = s.socket(s.AF_UNIX); c.connect("sock"); c.send(b"hi"); print(l.accept()[0].recv(2))'`,
	},
}

// passes leaves out the standard error, where a sandbox may add notes of its own.
func passes(got, want outcome) bool { return got.code == want.code && got.stdout == want.stdout }

const taskTimeout = time.Minute

// runTask counts a hang as that task's failure, so that the comparison goes on.
func runTask(ctx context.Context, c command, limit time.Duration) (outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	out, err := c.run(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return outcome{code: -1, stderr: fmt.Sprint("still running after ", limit)}, nil
	}
	return out, err
}

// fresh returns a new copy of the small repository.
func (s *session) fresh(ctx context.Context) (string, error) {
	dir, err := os.MkdirTemp(s.home, "case-")
	if err == nil {
		_, err = host(ctx, `cp -a "$1/." "$2"`, s.small, dir)
	}
	return dir, err
}

func (s *session) tasks(ctx context.Context) error {
	t := table{
		title: "Everyday tasks",
		note:  "A task passes with the exit code and the output that it has with no sandbox.",
		head:  s.columns(),
	}
	passed := make([]int, len(s.contenders))
	for _, task := range everyday {
		var want outcome
		row := []string{task.name}
		for i, c := range s.contenders {
			dir, err := s.fresh(ctx)
			if err != nil {
				return err
			}
			got, err := runTask(ctx, c.task(dir, bash("set -eo pipefail; "+task.script)), taskTimeout)
			switch {
			case err != nil:
				return err
			case i == 0 && got.code != 0:
				return fmt.Errorf("%s fails with no sandbox: %s", task.name, got.stderr)
			case i == 0:
				want = got
			case passes(got, want):
				passed[i]++
				row = append(row, "ok")
			default:
				log.Printf("%s, %s: exit %d, output %.200q, error %q",
					c.name, task.name, got.code, got.stdout, lastLine(got.stderr))
				row = append(row, "**fails**")
			}
		}
		t.add(row...)
	}
	total := []string{fmt.Sprintf("**Passed, of %d**", len(everyday))}
	for _, n := range passed[1:] {
		total = append(total, fmt.Sprint(n))
	}
	t.add(total...)
	fmt.Print(t)
	return nil
}

// columns heads a table with a column for each sandbox.
func (s *session) columns() []string {
	head := []string{""}
	for _, c := range s.contenders[1:] {
		head = append(head, c.name)
	}
	return head
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}
