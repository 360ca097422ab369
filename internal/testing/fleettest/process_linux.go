package fleettest

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// A Process is a server or a worker.
type Process struct {
	site *Site
	name string
	args []string
	url  atomic.Value

	process *os.Process
	// done is closed once err says how it ended.
	done chan struct{}
	err  error
}

var announcement = regexp.MustCompile(`serving.*?(http://[0-9.:]+)|working at`)

func (s *Site) start(name string, args []string) *Process {
	s.tb.Helper()
	p := &Process{site: s, name: name, args: args}
	s.started = append(s.started, p)
	s.tb.Cleanup(func() {
		p.Kill()
		if s.tb.Failed() {
			lines := slices.DeleteFunc(
				strings.Split(p.log(), "\n"),
				func(line string) bool { return strings.Contains(line, "INFO") },
			)
			s.tb.Logf("%s:\n%s", name, strings.Join(lines[max(len(lines)-8, 0):], "\n"))
		}
	})
	p.Start()
	return p
}

// URL is a server's. It has a new one after each start, as another program could take its port.
func (p *Process) URL() string { return p.url.Load().(string) }

func (p *Process) logFile() string { return filepath.Join(p.site.dir, p.name+".log") }

func (p *Process) log() string {
	text, _ := os.ReadFile(p.logFile())
	return string(text)
}

// Start starts it again, on the same state, and waits until it says that it is at work.
func (p *Process) Start() {
	tb := p.site.tb
	tb.Helper()
	before := len(p.log())
	log, err := os.OpenFile(p.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	fixture.Must(tb, err)
	defer log.Close()
	cmd := p.site.command(p.name, p.args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started, done := make(chan error), make(chan struct{})
	go func() {
		// The signal comes when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(done)
		}
	}()
	fixture.Must(tb, <-started)
	p.process, p.done = cmd.Process, done
	fixture.Await(tb, p.name+" to start", func() bool {
		if p.ended() {
			tb.Fatalf("%s ended: %v", p.name, p.err)
		}
		said := announcement.FindStringSubmatch(p.log()[before:])
		if said != nil {
			p.url.Store(said[1])
		}
		return said != nil
	})
}

func (p *Process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return p.process == nil
	}
}

// Kill is kill -9.
func (p *Process) Kill() {
	if !p.ended() {
		_ = p.process.Kill() // it may have just ended
		<-p.done
	}
}

// Terminate sends SIGTERM, and does not wait.
func (p *Process) Terminate() { _ = p.process.Signal(syscall.SIGTERM) }

// Wait fails the test unless the process ends well.
func (p *Process) Wait() {
	p.site.tb.Helper()
	fixture.Await(p.site.tb, p.name+" to end", p.ended)
	if p.err != nil {
		p.site.tb.Errorf("%s: %v", p.name, p.err)
	}
}

// Stop ends the servers and workers in order, and fails the test if they leave a process behind.
func (s *Site) Stop() {
	s.tb.Helper()
	for _, p := range s.started {
		p.Terminate()
	}
	for _, p := range s.started {
		p.Wait()
	}
	fixture.Await(s.tb, "the last process to end", func() bool { return s.Use().Processes == 0 })
}
