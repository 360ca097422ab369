package opensandbox

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/capture"
)

var (
	errOverflow = errors.New("the command has printed too much")
	errNoReader = errors.New("its output cannot be written")
)

// An output takes the lines of runScript apart again.
type output struct {
	*capture.Output
	writers [2]io.Writer
	// noise has what the shell itself has said.
	noise *capture.Buffer

	// torn says that a frame was cut short. Like started, it is read once the stream has ended.
	started, torn bool
	// over keeps a stream that the run has given up on from writing any more.
	over atomic.Bool
}

func newOutput(cmd cordon.Command, limits cordon.Limits) *output {
	return &output{Output: capture.NewOutput(limits), writers: [2]io.Writer{cmd.Stdout, cmd.Stderr}, noise: capture.New(400)}
}

func (o *output) take(stream, line string) error {
	if o.over.Load() {
		return errNoReader
	}
	frame, framed := strings.CutPrefix(line, frameStart)
	frame, whole := strings.CutSuffix(frame, frameEnd)
	switch {
	case line == startLine:
		o.started = true
	case !framed:
		fmt.Fprint(o.noise, line, " ")
	case !whole:
		o.torn = true
	default:
		data, err := base64.StdEncoding.DecodeString(frame)
		if err != nil {
			return garbled("a line of output is not base64")
		}
		if stream == "stderr" {
			return o.write(1, data)
		}
		return o.write(0, data)
	}
	return nil
}

func (o *output) write(stream int, data []byte) (err error) {
	if data = o.Admit(data); o.Overflowed() {
		err = errOverflow
	}
	_, _ = o.Kept[stream].Write(data)
	if to := o.writers[stream]; to != nil && len(data) > 0 {
		if _, failed := to.Write(data); failed != nil && err == nil {
			return errNoReader
		}
	}
	return err
}

func (o *output) finish(result *cordon.Result) {
	o.over.Store(true)
	o.Fill(result)
}
