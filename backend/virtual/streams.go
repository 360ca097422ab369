package virtual

import (
	"io"
	"sync"
	"syscall"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/capture"
)

type streams struct {
	*capture.Output
	run            *run
	stdout, stderr *output
	// turn is a lock that the end of the run need not wait for.
	turn chan struct{}
	// copying is held while input is copied, which it is not once the run has ended.
	copying sync.Mutex
}

type output struct {
	*streams
	kept *capture.Buffer
	to   io.Writer
}

func (r *run) newStreams() *streams {
	s := &streams{Output: capture.NewOutput(r.policy.Limits), run: r, turn: make(chan struct{}, 1)}
	s.stdout, s.stderr = &output{s, s.Kept[0], r.cmd.Stdout}, &output{s, s.Kept[1], r.cmd.Stderr}
	if capture.Merged(r.cmd) {
		s.stderr = s.stdout
	}
	return s
}

// Read is the command's input.
func (s *streams) Read(data []byte) (int, error) {
	cmd := s.run.cmd
	if cmd.Stdin == nil || s.run.alive.Err() != nil {
		return 0, io.EOF
	}
	n, err := cmd.Stdin.Read(data)
	s.copying.Lock()
	defer s.copying.Unlock()
	if cmd.InputCopy != nil && s.run.alive.Err() == nil {
		_, _ = cmd.InputCopy.Write(data[:n])
	}
	return n, err
}

func (o *output) Write(data []byte) (int, error) {
	select {
	case o.turn <- struct{}{}:
		defer func() { <-o.turn }()
	case <-o.run.alive.Done():
	}
	if err := o.run.alive.Err(); err != nil {
		return 0, err
	}
	data = o.Admit(data)
	if o.Overflowed() {
		o.run.exceeded(cordon.LimitOutput)
	}
	_, _ = o.kept.Write(data)
	if o.to != nil && len(data) > 0 {
		if _, err := o.to.Write(data); err != nil {
			o.run.signaled(syscall.SIGPIPE)
		}
	}
	return len(data), o.run.alive.Err()
}

// finish waits up to grace for a write that the caller has yet to take.
func (s *streams) finish(result *cordon.Result, note string, grace time.Duration) {
	s.copying.Lock()
	defer s.copying.Unlock()
	select {
	case s.turn <- struct{}{}:
		if s.stderr.to != nil && note != "" {
			_, _ = io.WriteString(s.stderr.to, note)
		}
	case <-time.After(grace):
	}
	_, _ = io.WriteString(s.stderr.kept, note)
	s.Fill(result)
}
