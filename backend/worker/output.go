package worker

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/capture"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

// An output passes both streams on, and keeps and counts them itself.
type output struct {
	*capture.Output
	conn *protocol.Conn
	to   [2]io.Writer
	// drained is closed once all has been passed on.
	drained   chan struct{}
	abandoned atomic.Bool
}

var outputStreams = [2]protocol.Stream{protocol.Stdout, protocol.Stderr}

func openOutput(conn *protocol.Conn, cmd cordon.Command, limits cordon.Limits) *output {
	o := &output{
		Output:  capture.NewOutput(limits),
		conn:    conn,
		to:      [2]io.Writer{cmd.Stdout, cmd.Stderr},
		drained: make(chan struct{}),
	}
	var copying sync.WaitGroup
	for i, stream := range outputStreams {
		copying.Go(func() { o.copy(conn.Reader(stream), o.to[i], o.Kept[i]) })
	}
	go func() {
		copying.Wait()
		close(o.drained)
	}()
	return o
}

func (o *output) copy(from protocol.Reader, to io.Writer, kept *capture.Buffer) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || o.abandoned.Load() || len(o.Admit(buffer[:n])) < n {
			return
		}
		_, _ = kept.Write(buffer[:n])
		if to == nil {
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
	return o.conn.Reader(protocol.Stdout).Ended() && o.conn.Reader(protocol.Stderr).Ended()
}

func (o *output) abandon() { o.abandoned.Store(true) }

// finish puts what it kept in a result, and reports whether that was within the limit.
func (o *output) finish(result *cordon.Result) bool {
	o.abandon()
	o.Fill(result)
	return !o.Overflowed()
}
