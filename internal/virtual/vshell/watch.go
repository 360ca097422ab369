package vshell

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/ewhauser/gbash/shell/analysis"
	"github.com/ewhauser/gbash/shell/syntax"

	"github.com/cordon-run/cordon"
)

// observe counts steps. gbash's own caps start anew in each shell, miss the
// loops in eval and source, and let the script go on.
func (s *Shell) observe(at analysis.Context, event analysis.Event) {
	switch event := event.(type) {
	case analysis.StatementEnter:
		s.checkStack()
		s.enter(at.Statement())
	case analysis.RunFinish:
		s.awaitJobs()
	case analysis.StatementExit:
		s.exits.Add(1)
		// gbash sends this from a deferred call. It is the only way to stop a
		// panic in the goroutine of a pipeline or a background job.
		if panicking() {
			s.abandon("it failed in line " + fmt.Sprint(at.Statement().Pos().Line()))
		}
	case analysis.VariableRead:
		s.checkStack() // a value can name itself, in arithmetic or a prompt
	case analysis.VariableWrite:
		if int64(len(event.Variable.Str)) > s.Limits.Variable {
			s.Exceeded(cordon.LimitMemory)
		}
	}
}

func (s *Shell) enter(statement *syntax.Stmt) {
	if rounds, first := s.loops.Load(statement); first {
		s.count(rounds.(*atomic.Int64), s.Limits.Rounds)
	}
	if statement.Background {
		s.hasJobs.Store(true)
		return // it comes again as a copy
	}
	switch command := statement.Cmd.(type) {
	case *syntax.WhileClause:
		s.addLoop(command.Do)
	case *syntax.ForClause:
		if command.Select {
			s.abandon("it does not support select") // which at the end of input would spin for good
		}
		if words, ok := command.Loop.(*syntax.WordIter); ok {
			s.checkBraces(words.Items)
		}
		s.addLoop(command.Do)
	case *syntax.CallExpr:
		s.checkBraces(command.Args)
		s.count(&s.commands, s.Limits.Commands)
	case *syntax.Block, *syntax.Subshell, *syntax.BinaryCmd, *syntax.IfClause, *syntax.TimeClause:
	default:
		s.count(&s.commands, s.Limits.Commands)
	}
}

func (s *Shell) addLoop(body []*syntax.Stmt) {
	if len(body) > 0 {
		s.loops.LoadOrStore(body[0], new(atomic.Int64))
	}
}

func (s *Shell) count(steps *atomic.Int64, limit int64) {
	if steps.Add(1) > limit {
		s.Exceeded(cordon.LimitSteps)
	}
}

// awaitJobs holds a shell back, once the run is over, until its jobs have unwound.
// On its way out gbash changes what they read, with no lock.
func (s *Shell) awaitJobs() {
	for seen := int64(-1); s.hasJobs.Load() && s.alive.Err() != nil && seen != s.exits.Load(); time.Sleep(time.Second) {
		seen = s.exits.Load()
	}
}

// abandon ends this goroutine, and a panic with it. gbash would swallow a new panic here.
func (s *Shell) abandon(reason string) {
	s.Broke(reason)
	runtime.Goexit()
}

func (s *Shell) survive() {
	if reason := recover(); reason != nil {
		s.abandon(fmt.Sprint(reason))
	}
}

func panicking() bool {
	var callers [8]uintptr
	for _, pc := range callers[:runtime.Callers(3, callers[:])] {
		if runtime.FuncForPC(pc-1).Name() == "runtime.gopanic" {
			return true
		}
	}
	return false
}
