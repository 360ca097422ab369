package worker

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/capture"
	"github.com/cordon-run/cordon/internal/workerwire"
)

// An output passes both streams on, and keeps and counts them itself.
type output struct {
	conn *workerwire.Conn
	to   [2]io.Writer
	kept [2]*capture.Buffer

	most  int64
	total atomic.Int64
	// over is closed if the worker sends more than most, and drained once all has been passed on.
	over, drained chan struct{}
	overflow      sync.Once
	abandoned     atomic.Bool
}

var outputStreams = [2]workerwire.Stream{workerwire.Stdout, workerwire.Stderr}

func openOutput(conn *workerwire.Conn, cmd cordon.Command, limits cordon.Limits) *output {
	o := &output{
		conn: conn, to: [2]io.Writer{cmd.Stdout, cmd.Stderr}, kept: [2]*capture.Buffer{capture.New(int(limits.MaxOutput)), capture.New(int(limits.MaxOutput))},
		most: limits.MaxTotalOutput, over: make(chan struct{}), drained: make(chan struct{}),
	}
	var copying sync.WaitGroup
	for i, stream := range outputStreams {
		copying.Go(func() { o.copy(conn.Reader(stream), o.to[i], o.kept[i]) })
	}
	go func() {
		copying.Wait()
		close(o.drained)
	}()
	return o
}

func (o *output) copy(from workerwire.Reader, to io.Writer, kept *capture.Buffer) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || o.abandoned.Load() {
			return
		}
		if total := o.total.Add(int64(n)); o.most > 0 && total > o.most {
			o.overflow.Do(func() { close(o.over) })
			return
		}
		if _, _ = kept.Write(buffer[:n]); to == nil {
			continue
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			_ = from.Close() // the command gets SIGPIPE, as it would with no sandbox
			return
		}
	}
}

func (o *output) allow(more int64) {
	for _, stream := range outputStreams {
		o.conn.Reader(stream).Allow(more)
	}
}

func (o *output) ended() bool {
	return o.conn.Reader(workerwire.Stdout).Ended() && o.conn.Reader(workerwire.Stderr).Ended()
}

func (o *output) abandon() { o.abandoned.Store(true) }

// finish puts what it kept in a result, and reports whether that was within the limit.
func (o *output) finish(result *cordon.Result) bool {
	o.abandon()
	var cutOut, cutErr bool
	result.Stdout, cutOut = o.kept[0].Text()
	result.Stderr, cutErr = o.kept[1].Text()
	if result.Truncated = cutOut || cutErr; result.Truncated {
		result.Checksum = fmt.Sprintf("%08x%08x", o.kept[0].Sum(), o.kept[1].Sum())
	}
	return o.most == 0 || o.total.Load() <= o.most
}
