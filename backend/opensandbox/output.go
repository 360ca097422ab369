package opensandbox

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/capture"
)

var (
	errOverflow = errors.New("the command has printed too much")
	errNoReader = errors.New("its output cannot be written")
)

// An output puts a command's streams together again from the frames of runScript.
type output struct {
	*capture.Output
	streams [2]stream
	// noise has what the shell itself has said.
	noise *capture.Buffer
	// over keeps a stream that the run has given up on from writing any more.
	over atomic.Bool
}

type stream struct {
	// backup is the file in the container that has all of its frames.
	backup string
	to     io.Writer
	// frames counts those that have come in order. ended says that the last was among them.
	frames int
	ended  bool
}

func newOutput(cmd cordon.Command, limits cordon.Limits) *output {
	return &output{
		Output:  capture.NewOutput(limits),
		streams: [2]stream{{backup: stdoutBackup, to: cmd.Stdout}, {backup: stderrBackup, to: cmd.Stderr}},
		noise:   capture.New(400),
	}
}

// take is for each line that the daemon sends.
func (o *output) take(name, line string) error {
	if name == "stderr" {
		return o.takeFrame(1, line)
	}
	return o.takeFrame(0, line)
}

// takeFrame accepts only a stream's next frame. After a gap, the rest has to come from the backup.
func (o *output) takeFrame(index int, line string) error {
	if o.over.Load() {
		return errNoReader
	}
	if !strings.HasPrefix(line, frameStart) {
		fmt.Fprint(o.noise, line, " ")
		return nil
	}
	s := &o.streams[index]
	data, ok := parseFrame(line, s.frames)
	if !ok || s.ended {
		return nil
	}
	s.frames++
	s.ended = len(data) == 0
	return o.write(index, data)
}

// parseFrame returns the data in a line, if that is a whole frame with this number.
func parseFrame(line string, number int) (data []byte, ok bool) {
	encoded, numbered := strings.CutPrefix(line, frameStart+strconv.Itoa(number)+":")
	encoded, whole := strings.CutSuffix(encoded, frameEnd)
	data, err := base64.StdEncoding.DecodeString(encoded)
	return data, numbered && whole && err == nil
}

func (o *output) write(index int, data []byte) (err error) {
	data = o.Admit(data)
	if o.Overflowed() {
		err = errOverflow
	}
	_, _ = o.Kept[index].Write(data)
	if to := o.streams[index].to; to != nil && len(data) > 0 {
		if _, failed := to.Write(data); failed != nil && err == nil {
			return errNoReader
		}
	}
	return err
}

func (o *output) whole() bool { return o.streams[0].ended && o.streams[1].ended }

// restore gets from the backups what the daemon has not sent. The daemon passes output through
// files in /tmp, and says nothing if the command removes or empties those, or fills the disk.
func (o *output) restore(ctx context.Context, box *sandbox) error {
	for index := range o.streams {
		if o.streams[index].ended {
			continue
		}
		if err := o.restoreStream(ctx, box, index); err != nil {
			return err
		}
	}
	return nil
}

func (o *output) restoreStream(ctx context.Context, box *sandbox, index int) error {
	s := &o.streams[index]
	script := fmt.Sprintf("%stail -n +%d %s/%s", sweepScript(box.natives), s.frames+1, ownDir, s.backup)
	from, to := io.Pipe()
	defer from.Close()
	go func() { to.CloseWithError(box.ask(ctx, script, to, math.MaxInt64/2)) }()
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, maxReply)
	for lines.Scan() {
		if err := o.takeFrame(index, lines.Text()); err != nil {
			return err
		}
	}
	return lines.Err()
}

func (o *output) finish(result *cordon.Result) {
	o.over.Store(true)
	o.Fill(result)
}
