package vshell

import (
	"bufio"
	"cmp"
	"context"
	"io"

	"github.com/ewhauser/gbash/commands"
)

// buffered is for cat, which writes a byte at a time. Its output goes out before
// it waits for input or prints an error.
func buffered(command commands.Command) commands.Command {
	return commands.DefineCommand(command.Name(), func(ctx context.Context, inv *commands.Invocation) error {
		out := bufio.NewWriterSize(inv.Stdout, 32<<10)
		stdin, stderr := inv.Stdin, inv.Stderr
		inv.Stdin = flushingReader{stdin, out}
		inv.Stdout = bufferedWriter{out, inv.Stdout}
		inv.Stderr = flushingWriter{stderr, out}
		err := commands.RunCommand(ctx, command, inv)
		return cmp.Or(err, out.Flush())
	})
}

// The Underlying methods let cat see that its input is its output.
type bufferedWriter struct {
	*bufio.Writer
	to io.Writer
}

func (w bufferedWriter) UnderlyingWriter() io.Writer { return w.to }

type flushingReader struct {
	from io.Reader
	out  *bufio.Writer
}

func (r flushingReader) UnderlyingReader() io.Reader { return r.from }

func (r flushingReader) Read(data []byte) (int, error) {
	_ = r.out.Flush() // the next write has the error
	return r.from.Read(data)
}

type flushingWriter struct {
	to  io.Writer
	out *bufio.Writer
}

func (w flushingWriter) Write(data []byte) (int, error) {
	_ = w.out.Flush()
	return w.to.Write(data)
}
