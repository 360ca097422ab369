package stdio

import (
	"io"
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// A terminal joins the user's terminal to the command's private one.
type terminal struct {
	// keyboard is nil unless the command is interactive.
	keyboard io.Reader
	screen   io.Writer
	master   *os.File
	resized  chan os.Signal

	mu     sync.Mutex
	cooked *term.State // while the user's terminal is raw
	paused bool
}

func isTerminal(stream any) bool { return term.IsTerminal(descriptor(stream)) }

func inBackground(fd int) bool {
	group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
	return err == nil && group != 0 && int(group) != unix.Getpgrp()
}

func (s *Streams) chooseTerminal(cmd cordon.Command) {
	t := &terminal{}
	if isTerminal(cmd.Stderr) {
		s.Kinds[2], t.screen = initproc.Terminal, cmd.Stderr
	}
	if isTerminal(cmd.Stdout) {
		s.Kinds[1], t.screen = initproc.Terminal, cmd.Stdout
		// In `cordon run ... | less` the keyboard is not ours to take over.
		if isTerminal(cmd.Stdin) {
			s.Kinds[0], t.keyboard = initproc.Terminal, cmd.Stdin
		}
	}
	if t.screen != nil {
		s.terminal = t
	}
}

func (s *Streams) attachTerminal(master int) error {
	t := s.terminal
	_ = unix.SetNonblock(master, true) // the descriptor is open
	t.master = os.NewFile(uintptr(master), "terminal")
	out := &output{from: t.master, to: t.screen, kept: s.Kept[0]}
	if s.Kinds[1] != initproc.Terminal {
		out.kept = s.Kept[1]
	}
	s.outputs = append(s.outputs, out)
	t.resize()
	// In the background the settings are those of the shell's line editor.
	source := descriptor(t.screen)
	if inBackground(source) {
		source = master
	}
	settings, err := unix.IoctlGetTermios(source, unix.TCGETS)
	if err != nil {
		return err
	}
	if t.keyboard == nil {
		settings.Oflag &^= unix.OPOST // the user's terminal still does that
	}
	if err := unix.IoctlSetTermios(master, unix.TCSETS, settings); err != nil || t.keyboard == nil {
		return err
	}
	return s.newInput(t.keyboard, t.master)
}

func (t *terminal) start() {
	t.makeRaw()
	t.resized = make(chan os.Signal, 1)
	signal.Notify(t.resized, unix.SIGWINCH)
	go func() {
		for range t.resized {
			t.resize()
		}
	}()
}

func (t *terminal) stop() {
	signal.Stop(t.resized)
	close(t.resized)
	t.pause(true)
}

func (t *terminal) resize() {
	if size, err := unix.IoctlGetWinsize(descriptor(t.screen), unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(descriptor(t.master), unix.TIOCSWINSZ, size)
	}
}

// makeRaw hands every key, Ctrl-C and Ctrl-Z too, to the private terminal.
func (t *terminal) makeRaw() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cooked != nil || t.paused {
		return
	}
	if fd := descriptor(t.keyboard); fd >= 0 && !inBackground(fd) {
		t.cooked, _ = term.MakeRaw(fd) // if not, input comes a line at a time
	}
}

func (t *terminal) pause(paused bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.paused = paused
	if paused && t.cooked != nil {
		_ = term.Restore(descriptor(t.keyboard), t.cooked)
		t.cooked = nil
	}
}

// Suspend stops this process because an interactive command has stopped, and
// returns when the user's shell continues it. It reports whether it did.
func (s *Streams) Suspend() bool {
	t := s.terminal
	if t == nil || t.keyboard == nil {
		return false
	}
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, unix.SIGCONT)
	defer signal.Stop(continued)
	t.pause(true)
	_ = unix.Kill(0, unix.SIGTSTP)
	select {
	case <-continued:
	case <-time.After(200 * time.Millisecond): // with no shell to go back to, the kernel drops the signal
	}
	t.pause(false)
	t.makeRaw()
	t.resize()
	return true
}
