package local

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/capture"
	"github.com/cordon-run/cordon/internal/windows/winproc"
)

// pipes carry a command's streams. A file's own handle would let it write where its token cannot.
type pipes struct {
	*capture.Output
	cmd cordon.Command
	// theirs are the command's ends. One of ours is nil for a console's input, and for a merged stream.
	theirs, ours [3]*os.File
	copying      sync.WaitGroup
}

func openStreams(cmd cordon.Command, limits cordon.Limits) (*pipes, error) {
	p := &pipes{cmd: cmd, Output: capture.NewOutput(limits)}
	var errs [3]error
	if file, ok := cmd.Stdin.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		p.theirs[0] = file // it shares the console anyway, and a copy would take keys from the next prompt
	} else {
		p.theirs[0], p.ours[0], errs[0] = os.Pipe()
	}
	p.ours[1], p.theirs[1], errs[1] = os.Pipe()
	if capture.Merged(cmd) {
		p.theirs[2] = p.theirs[1]
	} else {
		p.ours[2], p.theirs[2], errs[2] = os.Pipe()
	}
	if err := errors.Join(errs[:]...); err != nil {
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

func (p *pipes) start() {
	if p.ours[0] != nil {
		go p.feed()
	}
	for i, to := range map[int]io.Writer{1: p.cmd.Stdout, 2: p.cmd.Stderr} {
		if p.ours[i] != nil {
			p.copying.Go(func() { p.drain(p.ours[i], p.Kept[i-1], to) })
		}
	}
}

func (p *pipes) feed() {
	defer p.ours[0].Close()
	if to := io.Writer(p.ours[0]); p.cmd.Stdin != nil {
		if p.cmd.InputCopy != nil {
			to = io.MultiWriter(p.cmd.InputCopy, to) // first, so that it has all that the command has
		}
		_, _ = io.Copy(to, p.cmd.Stdin) // a command need not read it all
	}
}

// drain closes the pipe when its reader fails, so that the command's next write fails too.
func (p *pipes) drain(from *os.File, kept *capture.Buffer, to io.Writer) {
	defer from.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		n = len(p.Admit(buffer[:n]))
		_, _ = kept.Write(buffer[:n])
		if to != nil && n > 0 && err == nil {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

// finish waits for a slow reader of the output, but not for ever once the run has been told to end.
func (p *pipes) finish(ctx context.Context, result *cordon.Result, grace time.Duration) {
	p.closeTheirs()
	drained := make(chan struct{})
	go func() {
		p.copying.Wait()
		close(drained)
	}()
	if result.Status == cordon.StatusExited {
		select {
		case <-drained:
		case <-ctx.Done():
		case <-p.cmd.Signals:
		}
	}
	select {
	case <-drained:
	case <-time.After(grace):
	}
	p.Fill(result)
	if p.Overflowed() && result.Status == cordon.StatusExited {
		result.Status, result.Limit, result.ExitCode = cordon.StatusLimitExceeded, cordon.LimitOutput, winproc.Killed
	}
}

func (p *pipes) closeTheirs() {
	for i, file := range p.theirs {
		if p.ours[i] != nil {
			_ = file.Close() // it may be closed already
		}
	}
}

func (p *pipes) close() error {
	p.closeTheirs()
	for _, file := range p.ours {
		_ = file.Close() // it may be nil, or closed already
	}
	return nil
}
