package e2e

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// Claude Code's own prompt shows the grant, even where a rule allows every command.
func TestClaudeAsksAtItsTerminal(t *testing.T) {
	if !isolated(t, claude) {
		return
	}
	for _, mode := range []string{"default", "acceptEdits"} {
		s := newSession(t, claude)
		s.Write("$HOME/.claude/settings.json", `{"permissions": {"allow": ["Bash"]}}`)
		s.cmd.Args[slices.Index(s.cmd.Args, "default")] = mode
		s.cordon("init", "claude", "--yes")
		keys := s.terminal()
		s.start()
		s.send(s.denied("note"), nil)
		s.see("echo note >~/out/note", "grant write "+s.Out+"/note", "Do you want to proceed?")
		s.has("$OUT/note", "")
		// It ignores a key that comes just as the prompt opens.
		fixture.Await(t, "the elevated run", func() bool {
			_, _ = io.WriteString(keys, "\r")
			time.Sleep(200 * time.Millisecond)
			return paths.Exists(s.Out + "/note")
		})
		s.expect(s.result(), "wrote 42")
	}
}

// terminal gives the agent one, and returns its keyboard.
func (s *session) terminal() io.Writer {
	s.t.Helper()
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	fixture.Must(s.t, err)
	fixture.Must(s.t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	fixture.Must(s.t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 60, Col: 200}))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	fixture.Must(s.t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	fixture.Must(s.t, err)
	master, log := os.NewFile(uintptr(fd), "master"), s.cmd.Stdout
	s.t.Cleanup(func() { _, _ = terminal.Close(), master.Close() })
	go func() { _, _ = io.Copy(log, master) }()
	s.cmd.Stdin, s.cmd.Stdout, s.cmd.Stderr, s.cmd.SysProcAttr.Setctty = terminal, terminal, terminal, true
	return master
}

func (s *session) see(texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		fixture.Await(s.t, text, func() bool { return strings.Contains(s.printed(), text) })
	}
}
