package vshell

import (
	"io"
	"math"
	"runtime"
	"strconv"
	"strings"

	"github.com/ewhauser/gbash/shell/syntax"

	"github.com/cordon-run/cordon"
)

const (
	// maxFrames is some hundreds of nested functions, and far less than would overflow a stack.
	maxFrames = 8192
	// shallowText is too short to overflow a stack, however it nests.
	shallowText = 8 << 10
	maxWords    = 1_000_000
)

// abort is for where gbash would not look at the context before it is too late.
func (s *Shell) abort(limit cordon.Limit) {
	s.Exceeded(limit)
	runtime.Goexit()
}

// checkStack ends recursion, as Go cannot recover from an overflow. A deep
// stack is slow to walk, so it looks only now and then.
func (s *Shell) checkStack() {
	if s.checks.Add(1)%61 == 0 {
		s.checkStackNow()
	}
}

func (s *Shell) checkStackNow() {
	var frame [1]uintptr
	if runtime.Callers(maxFrames, frame[:]) > 0 {
		s.abort(cordon.LimitSteps)
	}
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(data []byte) (int, error) { return read(data) }

// checkNesting parses a script ahead of gbash, whose parser has no bound, and watches the stack meanwhile.
func (s *Shell) checkNesting(script string) {
	if len(script) <= shallowText {
		return
	}
	text := strings.NewReader(script)
	_, _ = syntax.NewParser().Parse(readerFunc(func(data []byte) (int, error) {
		s.checkStackNow()
		return text.Read(data)
	}), "")
}

// checkBraces stops the likes of {1..1000000000}, which nothing could interrupt.
func (s *Shell) checkBraces(words []*syntax.Word) {
	for _, word := range words {
		if expansions(word) > maxWords {
			s.abort(cordon.LimitMemory)
		}
	}
}

func expansions(word *syntax.Word) float64 {
	all := 1.0
	for _, part := range word.Parts {
		braces, ok := part.(*syntax.BraceExp)
		if !ok {
			continue
		}
		n, bounds := 0.0, [3]float64{0, 0, 1}
		for i, element := range braces.Elems {
			n += expansions(element)
			if braces.Sequence && i < len(bounds) {
				bound, _ := strconv.ParseInt(element.Lit(), 10, 64)
				bounds[i] = float64(bound)
			}
		}
		if braces.Sequence {
			n = math.Abs(bounds[1]-bounds[0])/max(math.Abs(bounds[2]), 1) + 1
		}
		all *= n
	}
	return all
}

// substitution is an output that gbash collects, as in x=$(yes).
type substitution struct {
	io.Writer
	shell     *Shell
	collected interface{ Len() int }
}

func (w substitution) Write(data []byte) (int, error) {
	if int64(w.collected.Len()+len(data)) > w.shell.Limits.Variable {
		w.shell.Exceeded(cordon.LimitMemory)
		return 0, io.ErrClosedPipe
	}
	return w.Writer.Write(data)
}

// bounded leaves any other output as it is, since commands ask what is behind it.
func (s *Shell) bounded(output io.Writer) io.Writer {
	inner := output
	if descriptor, ok := output.(interface{ UnderlyingWriter() io.Writer }); ok {
		inner = descriptor.UnderlyingWriter()
	}
	if collected, ok := inner.(interface{ Len() int }); ok {
		return substitution{output, s, collected}
	}
	return output
}
