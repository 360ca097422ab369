package capture

import (
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/cordon-run/cordon"
)

// An Output keeps both streams of a run, and counts them against its limit. It is safe for concurrent use.
type Output struct {
	// Kept has standard output and standard error.
	Kept [2]*Buffer
	// Overflow is closed when the command has printed more than its limit.
	Overflow chan struct{}

	most     int64
	total    atomic.Int64
	overflow sync.Once
	order    sequencer
}

// NewOutput takes limits that have their defaults filled in.
func NewOutput(limits cordon.Limits) *Output {
	o := &Output{Overflow: make(chan struct{}), most: limits.MaxTotalOutput}
	for stream := range o.Kept {
		o.Kept[stream] = &Buffer{limit: int(limits.MaxOutput), order: &o.order, stream: stream}
	}
	return o
}

// Merged reports whether a command has one writer for both streams.
func Merged(cmd cordon.Command) bool {
	return cmd.Stdout != nil && reflect.ValueOf(cmd.Stdout).Comparable() && cmd.Stdout == cmd.Stderr
}

// Admit counts what the command has printed, and returns the part that is within the limit.
func (o *Output) Admit(data []byte) []byte {
	over := o.total.Add(int64(len(data))) - o.most
	if o.most <= 0 || over <= 0 {
		return data
	}
	o.overflow.Do(func() { close(o.Overflow) })
	return data[:max(int64(len(data))-over, 0)]
}

// Overflowed reports whether the command has printed more than its limit.
func (o *Output) Overflowed() bool { return o.most > 0 && o.total.Load() > o.most }

// Fill puts what was kept in a result.
func (o *Output) Fill(result *cordon.Result) {
	var cutOut, cutErr bool
	result.Stdout, cutOut = o.Kept[0].Text()
	result.Stderr, cutErr = o.Kept[1].Text()
	result.Truncated = cutOut || cutErr
	result.Order = o.order.order()
	if result.Truncated {
		result.Checksum = fmt.Sprintf("%08x%08x", o.Kept[0].Sum(), o.Kept[1].Sum())
	}
}
