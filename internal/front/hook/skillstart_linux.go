package hook

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
)

// Start is `cordon hook start`, which runs inside the boundary. It hands the start of a skill's script
// to the hook's run outside, and becomes any other command. Nothing that it finds out is trusted there.
func Start(args []string) int {
	const exitRefused = 125
	dash := slices.Index(args, "--")
	if dash < 0 || dash == len(args)-1 {
		return exitRefused
	}
	flags, words := args[:dash], args[dash+1:]
	call := ScriptCall{Dir: paths.Canonical("."), Assigns: slices.Contains(flags, flagAssigns)}
	call.Sourced = slices.Contains(flags, flagSourced)
	switch {
	case call.Sourced:
		call.File = words[0]
	case filepath.Base(words[0]) == "cordon" && len(words) > 2 && words[1]+" "+words[2] == "skill run":
		call.ByName, call.Args = true, words[3:]
	default:
		call.findScript(words)
	}
	if call.ByName || call.locate() {
		answer, err := call.send()
		if err != nil {
			fmt.Fprintf(os.Stderr, "cordon: a skill's script can start only while its command runs, and not in "+
				"the background or from another program (%v)\n", err)
			return exitRefused
		}
		if !answer.NoSkill {
			return answer.Status
		}
	}
	if call.Sourced {
		fmt.Print(words[0])
		return 0
	}
	return become(gateInline(words))
}

// findScript fills in the file that a command would run, and its arguments.
func (c *ScriptCall) findScript(words []string) {
	program := filepath.Base(words[0])
	if !isInterpreter(program) {
		c.File, c.Args = programFile(words[0]), words[1:]
		return
	}
	for i := 1; i < len(words); i++ {
		word := words[i]
		switch {
		case isInterpreter(word) && !isFile(word):
			program = word // as in `uv run python`
		case runsNoFile(program, word):
			return
		case word == "-m" && isPython(program) && i+1 < len(words):
			c.File, c.Args, c.Module = moduleFile(words[i+1]), words[i+2:], words[i+1]
			return
		case isFile(word) && !strings.HasPrefix(words[i-1], "--env-file"):
			c.File, c.Args = word, words[i+1:]
			return
		}
	}
	if len(words) == 1 {
		c.File, _ = os.Readlink("/proc/self/fd/0")
		c.OnInput = true
	}
}

// programFile returns the file that a shell would run for a command's first word, or "".
func programFile(word string) string {
	if strings.Contains(word, "/") {
		return word
	}
	file, _ := exec.LookPath(word) // which with exec.ErrDot has still found it
	return file
}

// runsNoFile reports whether an option gives an interpreter its code, or has it only check a file.
func runsNoFile(program, option string) bool {
	isShort := strings.HasPrefix(option, "-") && !strings.HasPrefix(option, "--")
	switch {
	case slices.Contains(shells, program):
		return isShort && strings.ContainsAny(option, "cns")
	case isPython(program):
		return option == "-c" || option == "-"
	}
	return slices.Contains([]string{"-c", "-e", "-p", "--eval", "--print", "--check", "check", "fmt", "lint"}, option)
}

func moduleFile(module string) string {
	path := strings.ReplaceAll(module, ".", "/")
	if isFile(path + ".py") {
		return path + ".py"
	}
	return path + "/__main__.py"
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// locate resolves the file, and reports whether it lies in something that looks like a skill.
func (c *ScriptCall) locate() bool {
	if c.File == "" || !isFile(c.File) {
		return false
	}
	c.File = paths.Canonical(c.File)
	return len(c.SkillDirs()) > 0
}

func (c *ScriptCall) send() (answer scriptAnswer, _ error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return answer, err
	}
	conn, err := ipc.Over[scriptMessage](os.NewFile(uintptr(pair[0]), "script"))
	if err != nil {
		return answer, err
	}
	defer conn.Close()
	err = errors.Join(unix.Sendmsg(scriptsFD, []byte{0}, unix.UnixRights(pair[1]), nil, 0), unix.Close(pair[1]))
	if err == nil {
		err = conn.Send(scriptMessage{Call: *c}, 0, 1, 2)
	}
	if err != nil {
		return answer, err
	}
	reply, _, err := conn.Receive()
	return reply.Answer, err
}

// gateInline also gates the text of `bash -c`.
func gateInline(words []string) []string {
	self, err := os.Executable()
	if err != nil || !slices.Contains(shells[:3], filepath.Base(words[0])) {
		return words
	}
	for i := 1; i < len(words)-1 && strings.HasPrefix(words[i], "-"); i++ {
		if !strings.HasPrefix(words[i], "--") && strings.Contains(words[i], "c") {
			words[i+1] = gateScripts(words[i+1], self)
			break
		}
	}
	return words
}

// become executes a command as a shell would, and returns a shell's status if it cannot.
func become(words []string) int {
	const exitCannotRun, exitNotFound = 126, 127
	program, err := words[0], error(nil)
	if !strings.Contains(program, "/") {
		program, err = exec.LookPath(program)
	}
	if err == nil || errors.Is(err, exec.ErrDot) {
		err = unix.Exec(program, words, os.Environ())
	}
	if errors.Is(err, unix.ENOEXEC) {
		err = unix.Exec("/bin/sh", slices.Concat([]string{"sh", program}, words[1:]), os.Environ())
	}
	if errors.Is(err, exec.ErrNotFound) {
		fmt.Fprintf(os.Stderr, "%s: command not found\n", words[0])
		return exitNotFound
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", words[0], err)
	if errors.Is(err, unix.ENOENT) {
		return exitNotFound
	}
	return exitCannotRun
}
