package rpc

import (
	"cmp"
	"io"
	"os"
	"slices"
	"syscall"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/api"
)

const (
	maxChunk = 64 << 10
	// maxQueued bounds the input that a command has yet to take.
	maxQueued = 16 << 20
)

// streams returns a command that is connected to the caller.
func (c *call) streams(stdin string) (cmd cordon.Command, err error) {
	cmd.Signals = c.signals
	cmd.Started = func(id string) {
		c.run = id
		if c.Options.Stream {
			c.send("accepted", api.AcceptedRun{ID: id, Status: trail.StatusRunning})
		}
	}
	if c.manner.DenialEvents {
		cmd.Activity = func(batch cordon.Activity) {
			for _, denial := range batch.Denials {
				c.send("denial", denial)
			}
		}
	}
	if c.Options.Stream {
		cmd.Stdout, cmd.Stderr = output{c, "stdout"}, output{c, "stderr"}
	}
	if c.Options.MergeOutput {
		cmd.Stdout = cmp.Or(cmd.Stdout, io.Discard)
		cmd.Stderr = cmd.Stdout
	}
	cmd.Stdin, err = c.manner.Input(stdin)
	if err == nil && c.Options.OpenInput {
		cmd.Stdin, err = c.openInput(cmd.Stdin)
	}
	return cmd, err
}

type output struct {
	call   *call
	stream string
}

// Write waits for the window, which holds up this command alone.
func (o output) Write(data []byte) (int, error) {
	c := o.call
	for chunk := range slices.Chunk(data, maxChunk) {
		c.mu.Lock()
		for c.Options.Window > 0 && c.unacked >= c.Options.Window && c.ctx.Err() == nil {
			c.changed.Wait()
		}
		c.unacked += int64(len(chunk))
		c.mu.Unlock()
		c.send(o.stream, api.OutputOf(chunk))
	}
	return len(data), nil
}

func (c *call) ack(in api.Count) error {
	c.update(func() { c.unacked -= min(max(in.Bytes, 0), c.unacked) })
	return nil
}

// openInput returns a pipe, from which a first attempt takes nothing that is meant for a second.
func (c *call) openInput(first io.Reader) (io.Reader, error) {
	from, to, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	c.pipe = from
	go func() {
		if first != nil {
			_, _ = io.Copy(to, first) // a command need not read its input
		}
		for chunk := c.nextInput(); chunk != nil; chunk = c.nextInput() {
			_, _ = to.Write(chunk) // the same
			c.update(func() { c.queued -= len(chunk) })
			c.send("consumed", api.Count{Bytes: int64(len(chunk))})
		}
		_ = to.Close()
	}()
	return from, nil
}

// nextInput returns nil at the input's end, or once the call is over: a cancelled command must not see an end.
func (c *call) nextInput() (chunk []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.input) == 0 && !c.inputEnded {
		c.changed.Wait()
	}
	if len(c.input) > 0 {
		chunk, c.input[0], c.input = c.input[0], nil, c.input[1:]
	}
	return chunk
}

func (c *call) addInput(in api.Input) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.Options.OpenInput || c.inputEnded {
		return cordon.GateArguments.Refuse("set open_input, and send nothing after end", "the call's input is closed")
	}
	if c.queued+len(in.Base64) > maxQueued {
		return problemf(api.TooLarge, "wait for consumed events", "over 16 MiB of input is waiting")
	}
	if len(in.Base64) > 0 {
		c.input = append(c.input, in.Base64)
	}
	c.queued += len(in.Base64)
	c.inputEnded = in.End
	c.changed.Broadcast()
	return nil
}

func (c *call) signal(in api.Signal) error {
	signal := cmp.Or(systemSignal(in.Signal), map[string]os.Signal{
		"SIGINT":  syscall.SIGINT,
		"SIGTERM": syscall.SIGTERM,
		"SIGHUP":  syscall.SIGHUP,
		"SIGQUIT": syscall.SIGQUIT,
		"SIGKILL": syscall.SIGKILL,
	}[in.Signal])
	if signal == nil {
		return cordon.GateArguments.Refuse("give a name such as SIGTERM", "the signal %.40q cannot be sent", in.Signal)
	}
	select {
	case c.signals <- signal:
	default: // pending signals merge, as in the kernel
	}
	return nil
}
