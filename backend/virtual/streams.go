package virtual

import (
	"fmt"
	"io"
	"reflect"
	"syscall"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/capture"
)

type streams struct {
	run            *run
	stdin          *input
	stdout, stderr *output
	// turn is a lock that the end of the run need not wait for.
	turn  chan struct{}
	total int64
}

type output struct {
	*streams
	kept *capture.Buffer
	to   io.Writer
}

func (r *run) newStreams() *streams {
	s, size := &streams{run: r, stdin: newInput(r.alive, r.cmd), turn: make(chan struct{}, 1)}, int(r.policy.Limits.MaxOutput)
	s.stdout, s.stderr = &output{s, capture.New(size), r.cmd.Stdout}, &output{s, capture.New(size), r.cmd.Stderr}
	if a, b := r.cmd.Stdout, r.cmd.Stderr; a != nil && reflect.ValueOf(a).Comparable() && a == b {
		s.stderr = s.stdout
	}
	return s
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
	size := int64(len(data))
	if limit := o.run.policy.Limits.MaxTotalOutput; limit > 0 && o.total+size > limit {
		data = data[:limit-o.total]
		o.run.exceeded(cordon.LimitOutput)
	}
	o.total += int64(len(data))
	if _, _ = o.kept.Write(data); o.to != nil && len(data) > 0 {
		if _, err := o.to.Write(data); err != nil {
			o.run.signaled(syscall.SIGPIPE)
		}
	}
	return len(data), o.run.alive.Err()
}

// finish waits up to grace for a write that the caller has yet to take.
func (s *streams) finish(result *cordon.Result, note string, grace time.Duration) {
	s.stdin.wake()
	select {
	case s.turn <- struct{}{}:
		if s.stderr.to != nil && note != "" {
			_, _ = io.WriteString(s.stderr.to, note)
		}
	case <-time.After(grace):
	}
	_, _ = io.WriteString(s.stderr.kept, note)
	result.Stdout, result.Truncated = s.stdout.kept.Text()
	var stderrSum uint32
	if s.stderr != s.stdout {
		text, cut := s.stderr.kept.Text()
		result.Stderr, result.Truncated, stderrSum = text, result.Truncated || cut, s.stderr.kept.Sum()
	}
	if result.Truncated {
		result.Checksum = fmt.Sprintf("%08x%08x", s.stdout.kept.Sum(), stderrSum)
	}
}
