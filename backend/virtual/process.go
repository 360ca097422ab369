package virtual

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/host/capture"
	"github.com/cordon-run/cordon/internal/virtual/vlink"
)

const startWait = 30 * time.Second

// A process is this program, started again as the interpreter. Go can neither stop a
// goroutine nor survive a full stack or heap, so scripts run where they can be killed.
type process struct {
	*vlink.Server
	cmd   *exec.Cmd
	pipes []*os.File
	// stderr has what Go prints at a crash. It can be read once gone is closed.
	stderr *capture.Buffer
	gone   chan struct{}
	// measured says that this system tells how much memory it holds.
	measured bool
}

func (b *Backend) startProcess() (*process, error) {
	binary, err := ownBinary()
	if err != nil {
		return nil, err
	}
	p := &process{stderr: capture.New(4096), gone: make(chan struct{})}
	p.cmd = &exec.Cmd{
		Path:   binary,
		Args:   []string{interpreterName, b.stateDir, b.options.Python, b.options.PythonLib, b.options.Packages},
		Env:    []string{interpreterMark, "GOTRACEBACK=none"},
		Stderr: p.stderr,
	}
	if zone, set := account.Process().LookupEnv("TZ"); set {
		p.cmd.Env = append(p.cmd.Env, "TZ="+zone)
	}
	if err := p.start(); err != nil {
		return nil, fmt.Errorf("start the virtual backend's interpreter: %w", err)
	}
	defer time.AfterFunc(startWait, p.kill).Stop()
	p.Server, err = vlink.NewServer(p.pipes[0], p.pipes[1])
	if err != nil {
		p.kill()
		return nil, fmt.Errorf("the virtual backend's interpreter did not start: %s", p.crash())
	}
	_, err = memoryOf(p.cmd.Process.Pid)
	p.measured = err == nil
	return p, nil
}

// start makes the pipes itself, as exec.Cmd would close its own before all was read.
func (p *process) start() error {
	from, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdout.Close()
	stdin, to, err := os.Pipe()
	if err != nil {
		return errors.Join(err, from.Close())
	}
	defer stdin.Close()
	p.cmd.Stdin, p.cmd.Stdout, p.pipes = stdin, stdout, []*os.File{from, to}
	if err := p.cmd.Start(); err != nil {
		return errors.Join(err, from.Close(), to.Close())
	}
	go func() {
		_ = p.cmd.Wait() // crash has the status
		close(p.gone)
	}()
	return nil
}

// kill returns once the process is gone. It can be called again.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.gone
	for _, pipe := range p.pipes {
		_ = pipe.Close()
	}
}

func (p *process) alive() bool {
	select {
	case <-p.gone:
		return false
	default:
		return true
	}
}

// memory returns the bytes that it holds, or 0 if it has ended or cannot be measured.
func (p *process) memory() int64 {
	bytes, _ := memoryOf(p.cmd.Process.Pid)
	if !p.alive() { // the ID may be another's by now
		return 0
	}
	return bytes
}

// crash says why a process that is gone has ended.
func (p *process) crash() string {
	said, _ := p.stderr.Text()
	said, _, _ = strings.Cut(said, "\n\n") // the stacks follow
	return strings.Join(strings.Fields(fmt.Sprintf("%v %.300s", p.cmd.ProcessState, said)), " ")
}

// takeProcess returns the one that Reuse has kept, or a new one.
func (b *Backend) takeProcess() (*process, error) {
	b.mu.Lock()
	p := b.idle
	b.idle = nil
	b.mu.Unlock()
	if p != nil && p.alive() {
		return p, nil
	}
	if p != nil {
		p.kill()
	}
	return b.startProcess()
}

// keepProcess keeps an idle one, unless the next run would be charged for much of the last one's heap.
func (b *Backend) keepProcess(p *process) {
	small := p.memory() < interpreterMemory
	b.mu.Lock()
	hasRoom := !b.closed && b.idle == nil
	keep := small && b.options.Reuse && hasRoom
	if keep {
		b.idle = p
	}
	b.mu.Unlock()
	if !keep {
		p.kill()
	}
}
