package vlink

import (
	"bufio"
	"encoding/gob"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cordon-run/cordon"
)

// A Client is the interpreter's end. It is safe for concurrent use.
type Client struct {
	// Jobs is closed when the server has gone.
	Jobs chan Job

	replies, input chan reply
	// calling is held from a request to its reply, and sending while a request is written.
	calling, sending sync.Mutex
	encoder          *gob.Encoder
	// changes counts the calls that may have changed a file's content.
	changes atomic.Uint64
}

// NewClient greets the server. It calls gone when the server has closed its end.
func NewClient(from io.Reader, to io.Writer, gone func()) *Client {
	c := &Client{
		Jobs: make(chan Job, 1), replies: make(chan reply, 1), input: make(chan reply, 1), encoder: gob.NewEncoder(to),
	}
	_, _ = io.WriteString(to, greeting) // receive finds out if the server has gone
	go func() {
		c.receive(gob.NewDecoder(bufio.NewReader(from)))
		gone()
	}()
	return c
}

func (c *Client) receive(decoder *gob.Decoder) {
	defer close(c.Jobs)
	defer close(c.replies)
	defer close(c.input)
	for {
		var r reply
		if err := decoder.Decode(&r); err != nil {
			return
		}
		switch {
		case r.Job != nil:
			c.Jobs <- *r.Job
		case r.Input:
			c.input <- r
		default:
			c.replies <- r
		}
	}
}

// send returns once the request is in the pipe, where it outlasts this process.
func (c *Client) send(r request) {
	c.sending.Lock()
	defer c.sending.Unlock()
	_ = c.encoder.Encode(&r) // as in NewClient
}

func (c *Client) call(r request) (reply, error) {
	answer := reply{Errno: syscall.ENAMETOOLONG}
	if max(len(r.Name), len(r.Text)) <= maxText {
		answer = c.exchange(r)
	}
	if answer.Errno != 0 {
		return answer, &fs.PathError{Op: string(r.Op), Path: r.Name, Err: answer.Errno}
	}
	return answer, nil
}

func (c *Client) exchange(r request) reply {
	c.calling.Lock()
	defer c.calling.Unlock()
	c.send(r)
	answer, open := <-c.replies
	if !open {
		answer.Errno = syscall.EIO
	}
	return answer
}

// Reserve counts Python's memory against the run's limit, or with a negative number gives it back.
func (c *Client) Reserve(bytes int64) bool {
	return c.exchange(request{Op: opReserve, Number: bytes}).Yes
}

// Loading says that Python is being loaded, until done is called.
func (c *Client) Loading() (done func()) {
	c.send(request{Op: opLoading})
	return func() { c.send(request{Op: opLoaded}) }
}

// Exited ends the run with a status.
func (c *Client) Exited(status int) { c.send(request{Op: opExited, Number: int64(status)}) }

// Exceeded ends the run at a limit.
func (c *Client) Exceeded(limit cordon.Limit) { c.send(request{Op: opExceeded, Text: string(limit)}) }

// Broke ends the run for a fault in the interpreter.
func (c *Client) Broke(reason string) {
	c.send(request{Op: opBroke, Text: reason[:min(len(reason), maxText)]})
}

// Idle says that nothing of the last job is left running.
func (c *Client) Idle() { c.send(request{Op: opIdle}) }

// Streams returns the run's own. Only one read may be going on at a time.
func (c *Client) Streams() (stdin io.Reader, stdout, stderr io.Writer) {
	return inputStream{c}, outputStream{c, opStdout}, outputStream{c, opStderr}
}

type inputStream struct{ client *Client }

func (in inputStream) Read(data []byte) (int, error) {
	in.client.send(request{Op: opInput, Number: int64(min(len(data), maxData))})
	answer := <-in.client.input
	n := copy(data, answer.Data)
	switch {
	case answer.Text != "":
		return n, errors.New(answer.Text)
	case !answer.Yes:
		return n, io.EOF
	}
	return n, nil
}

type outputStream struct {
	client *Client
	op     op
}

func (out outputStream) Write(data []byte) (int, error) {
	for part := range slices.Chunk(data, maxData) {
		out.client.send(request{Op: out.op, Data: part})
	}
	return len(data), nil
}
