package hook

import (
	"cmp"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"mvdan.cc/sh/v3/syntax"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// The gate sees only what the shell starts. This file finds the commands in which another program may start a
// skill's script. No boundary rests on it: a script that is missed has only the command's own access.

var (
	// recipes has the files in which each program finds what to run.
	recipes = map[string][]string{
		"make": {"GNUmakefile", "makefile", "Makefile"}, "just": {"justfile", "Justfile"}, "task": {"Taskfile.yml"},
		"npm": {"package.json"}, "pnpm": {"package.json"}, "yarn": {"package.json"}, "bun": {"package.json"},
	}
	// launchers run what their arguments or their input name, as interpreters do.
	launchers = []string{"eval", "trap", "source", ".", "parallel", "watch", "flock", "pytest", "uvx", "poetry"}
)

// A Reach has the texts that say what a command's programs will run.
type Reach []string

// Names reports whether they may lead to the skill in a directory.
// The name alone does not, as skills have names such as test and build.
func (r Reach) Names(dir string) bool {
	name, parent := path.Base(dir), path.Base(path.Dir(dir))
	all := strings.Join(r, "\n")
	switch {
	case strings.Contains(all, parent+"/*"):
		return true
	case !mentionsAny(all, []string{name}):
		return false
	}
	for _, way := range []string{parent + "/" + name, "../" + name, name + "/scripts"} {
		if strings.Contains(all, way) {
			return true
		}
	}
	return leavesSkillOpen(all, parent, path.Base(path.Dir(path.Dir(dir))))
}

// leavesSkillOpen reports whether a text has a path to the directory of skills, and does not go on to name one.
func leavesSkillOpen(text, dir, above string) bool {
	pieces := strings.Split(text, dir)
	for i := 1; i < len(pieces); i++ {
		before, after := pieces[i-1], pieces[i]
		next, goesOn := strings.CutPrefix(after, "/")
		if goesOn && strings.IndexFunc(next+" ", isOutsideName) > 0 {
			continue
		}
		// A program may join the path from its parts.
		follows := strings.HasSuffix(strings.TrimRight(before, `"', /`), above)
		endsPath := strings.HasSuffix(before, "/") || strings.HasSuffix(before, "cd ")
		if goesOn || follows || endsPath {
			return true
		}
	}
	return false
}

// reachOf is empty unless the command starts a program that runs others, and something of it speaks of skills.
// around has the skills that it starts in.
func reachOf(cmd cordon.Command, workspace string, around, skillDirs []string) Reach {
	// The runner has put that first, and it starts nothing.
	text := strings.TrimPrefix(cmd.Args[len(cmd.Args)-1], `eval "$CORDON_EXPORTS"; `)
	l := launches{skillDirs: skillDirs, dirs: []string{cmp.Or(cmd.Dir, workspace)}}
	l.read(text)
	for _, entry := range cmd.Exports {
		if name, body := functionOf(entry); name != "" && mentionsAny(text, []string{name}) {
			l.read(body)
		}
	}
	if !l.found {
		return nil
	}
	texts := slices.Concat([]string{text}, cmd.Exports, l.contents())
	if len(around) == 0 && !MayStartSkill(texts, skillDirs) {
		return nil
	}
	return append(texts, around...)
}

// launches are the calls of a text that run code which the gate does not see.
type launches struct {
	skillDirs []string
	found     bool
	// files are those that they may take the code from, and dirs where those may be.
	files, dirs []string
}

func (l *launches) read(text string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		l.found = true
		return
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			l.readCall(outlines(call))
		}
		return true
	})
}

func (l *launches) readCall(words []string) {
	for i, word := range words[:len(words)-1] {
		if word == "cd" || word == "-C" || word == "--prefix" {
			l.dirs = append(l.dirs, inDir(l.dirs[len(l.dirs)-1], words[i+1]))
		}
	}
	at := 0
	if words[0] == "find" {
		at = slices.IndexFunc(words, isFindAction) + 1
	} else if slices.Contains(wrappers, path.Base(words[0])) {
		at = wrappedProgram(words)
	}
	if at >= len(words) {
		l.found = l.found || words[0] == "xargs" // its input names the program
		return
	}
	words = words[at:]
	program := path.Base(words[0])
	runsOthers := recipes[program] != nil || slices.Contains(launchers, program) || mayBeScriptStart(words[0])
	if !runsOthers || program == "cordon" || l.isPlainStart(words) {
		return
	}
	l.found = true
	l.files = append(l.files, recipes[program]...)
	for _, word := range words[:min(len(words), 4)] {
		if !isInterpreter(word) && !strings.HasPrefix(word, "-") {
			l.files = append(l.files, word)
		}
	}
}

// isPlainStart reports whether a call is of a skill's script by its path, which the gate answers.
func (l *launches) isPlainStart(words []string) bool {
	script := words[0]
	if isInterpreter(script) || script == "source" || script == "." {
		i := slices.IndexFunc(words[1:], func(word string) bool { return !strings.HasPrefix(word, "-") })
		if i < 0 {
			return false
		}
		script = words[1+i]
	}
	isPath := !strings.ContainsAny(script, " \n;(<") && strings.Contains(script, "/")
	return isPath && MayStartSkill([]string{script}, l.skillDirs)
}

func inDir(dir, name string) string {
	if rest, inHome := strings.CutPrefix(name, "~/"); inHome {
		return path.Join(account.Process().Home(), rest)
	}
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

// contents returns the texts of the first few files.
func (l *launches) contents() (texts []string) {
	const mostDirs, mostFiles = 4, 12
	for _, dir := range l.dirs[:min(len(l.dirs), mostDirs)] {
		for _, name := range l.files[:min(len(l.files), mostFiles)] {
			texts = append(texts, textOf(inDir(dir, name)))
		}
	}
	return texts
}

// textOf returns the start of a regular file, or "" for a binary one. It follows no symlink.
func textOf(file string) string {
	const most = 64 << 10
	dir, err := paths.OpenDir(path.Dir(file))
	if err != nil {
		return ""
	}
	defer unix.Close(dir)
	var stat unix.Stat_t
	if unix.Fstatat(dir, path.Base(file), &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return ""
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Size > 4*most {
		return ""
	}
	fd, err := unix.Openat(dir, path.Base(file), unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	opened := os.NewFile(uintptr(fd), file)
	defer opened.Close()
	data, _ := io.ReadAll(io.LimitReader(opened, min(stat.Size, most))) // after an error it has the start
	if slices.Contains(data, 0) {
		return ""
	}
	return string(data)
}
