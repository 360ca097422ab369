//go:build unix

package seatbelt

import (
	"bufio"
	"context"
	"io"
	"strconv"
	"sync/atomic"
	"time"
)

// A Watch follows the log for one run's reports.
//
// The log starts late and delivers late, and never says how late. So a mark is
// sent through it: once that is back, what was reported before it has come too.
type Watch struct {
	tag   string
	mark  func(ctx context.Context, tag string)
	round atomic.Int64
	// marked has the round whose mark came back.
	marked chan int64
	ended  chan struct{}
}

const (
	// markEvery repeats a mark, since one is lost if the log is not listening yet.
	markEvery = 100 * time.Millisecond
	// stragglers is for reports that a mark overtakes.
	stragglers = 30 * time.Millisecond
)

// NewWatch reads log until it ends, and calls found for each report with the tag.
// mark must cause a report with the tag that it is given.
func NewWatch(log io.Reader, tag string, mark func(ctx context.Context, tag string), found func(Report)) *Watch {
	w := &Watch{tag: tag, mark: mark, marked: make(chan int64, 16), ended: make(chan struct{})}
	go func() {
		defer close(w.ended)
		lines := bufio.NewScanner(log)
		lines.Buffer(nil, 1<<20)
		for lines.Scan() {
			switch report, its, _ := parse(lines.Bytes()); its {
			case tag:
				found(report)
			case w.markTag(w.round.Load()):
				round, _ := strconv.ParseInt(its[len(tag)+1:], 10, 64)
				select {
				case w.marked <- round:
				default: // CatchUp has enough to go on
				}
			}
		}
	}()
	return w
}

func (w *Watch) markTag(round int64) string { return w.tag + "-" + strconv.FormatInt(round, 10) }

// CatchUp returns true once the log has delivered what happened before the
// call, and false if it or ctx ends first. It is for one goroutine at a time.
func (w *Watch) CatchUp(ctx context.Context) bool {
	round := w.round.Add(1)
	for again := time.After(0); ; {
		select {
		case <-again:
			w.mark(ctx, w.markTag(round))
			again = time.After(markEvery)
		case marked := <-w.marked:
			if marked == round {
				return true
			}
		case <-w.ended:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// Finish is CatchUp for the end of a run.
func (w *Watch) Finish(ctx context.Context) bool {
	if !w.CatchUp(ctx) {
		return false
	}
	time.Sleep(stragglers)
	return true
}
