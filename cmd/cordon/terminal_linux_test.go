package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// A screen is an interactive shell on a terminal, as a person has one.
type screen struct {
	*testing.T
	*fixture.Home
	master *os.File

	mu     sync.Mutex
	unread string
}

func newScreen(t *testing.T) *screen {
	t.Helper()
	s := &screen{T: t, Home: newHome(t)}
	master, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	fixture.Must(t, err)
	fixture.Must(t, unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	fixture.Must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	fixture.Must(t, err)
	defer terminal.Close()
	s.master = os.NewFile(uintptr(master), "master")
	s.resize(24, 200)

	shell := exec.Command("bash", "--norc", "--noediting", "-i")
	shell.Dir, shell.Env = s.Workspace, append(s.Env(), "PS1=ready> ", "TERM=xterm", "PATH="+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0")
	shell.Stdin, shell.Stdout, shell.Stderr = terminal, terminal, terminal
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	fixture.Must(t, shell.Start())
	go func() { _, _ = io.Copy(s, s.master) }()
	t.Cleanup(func() {
		if _, _, _ = s.master.Close(), shell.Process.Kill(), shell.Wait(); t.Failed() {
			t.Logf("last on the screen: %q", s.unread)
		}
	})
	s.see("ready> ")
	return s
}

func (s *screen) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread += string(data)
	return len(data), nil
}

func (s *screen) resize(rows, columns uint16) {
	raw, err := s.master.SyscallConn()
	fixture.Must(s, err)
	fixture.Must(s, raw.Control(func(fd uintptr) {
		fixture.Must(s, unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns}))
	}))
}

func (s *screen) press(keys string) {
	_, err := s.master.WriteString(keys)
	fixture.Must(s, err)
}

// see waits for each text in turn, and returns what came before the last.
func (s *screen) see(texts ...string) (before string) {
	s.Helper()
	for _, text := range texts {
		fixture.Await(s, fmt.Sprintf("%q", text), func() (found bool) {
			s.mu.Lock()
			defer s.mu.Unlock()
			var after string
			if before, after, found = strings.Cut(s.unread, s.Expand(text)); found {
				s.unread = after
			}
			return found
		})
	}
	return before
}

// enter types a line and skips its echo.
func (s *screen) enter(line string) {
	s.Helper()
	s.press(line + "\n")
	s.see("\n")
}

func TestTheCommandHasItsOwnTerminal(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	s.enter("stty -g >~/before; cordon run -c 'stat -Lc %d /dev/stdin >inside; ls /dev/pts; stty -echo'; stty -g >~/after; stat -Lc %d /dev/stdin >outside")
	s.see("0  ptmx", "ready> ")
	s.Sh("cmp ~/before ~/after; if cmp inside outside; then exit 1; fi")

	// Without a trap, bash ignores an interrupt that comes just as stty ends by itself.
	s.enter(`cordon run -c 'trap "stty size" WINCH; trap "exit 130" INT; stty size; while :; do sleep .02; done'; echo status $?`)
	s.see("24 200")
	s.resize(30, 100)
	s.see("30 100")
	s.press("\x03")
	s.see("status 130")
}

func TestJobControl(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	s.enter(`cordon run -c 'echo up; read line; echo got $line'`)
	s.see("up")
	s.press("\x1a")
	s.see("Stopped", "ready> ")
	s.enter("fg")
	s.enter("again")
	s.see("got again", "ready> ")

	// A shell inside has jobs of its own.
	s.enter("cordon run --env 'PS1=inner> ' -- bash --norc --noediting -i")
	s.see("inner> ")
	s.enter("sh -c 'echo up; exec sleep 600'")
	s.see("up")
	s.press("\x1a")
	s.see("Stopped", "inner> ")
	s.enter("disown; exit 0")
	s.see("ready> ")

	// In the background it neither stops nor takes the keyboard.
	s.enter("cordon run -- echo quiet & wait $!; echo status $?")
	s.see("quiet", "status 0")
}

func TestARunAtATerminalReplaysWithoutOne(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	s.enter(`cordon run -c 'echo one; echo two >&2'; cordon replay $(cordon runs --json | jq -r '.[0].id') </dev/null | cat`)
	s.see("same: run")
}
