package egress

import (
	"context"
	"io"
	"net"
)

// relay copies both ways until both have ended, or until the command is gone
// and what it sent has been passed on. A reset on one side is one on the other.
func relay(commandGone, giveUp context.Context, inside, outside *net.TCPConn) (sent, received int64) {
	defer outside.Close()
	defer inside.Close()
	reset := func() {
		for _, conn := range []*net.TCPConn{inside, outside} {
			_, _ = conn.SetLinger(0), conn.Close() // fail only if it is closed already
		}
	}
	defer context.AfterFunc(giveUp, reset)()

	downloaded, uploadFailed := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(downloaded)
		var err error
		received, err = io.Copy(inside, outside)
		select {
		case <-uploadFailed:
			reset()
		default:
			if err != nil {
				reset()
			}
			_ = inside.CloseWrite()
		}
	}()
	sent, err := io.Copy(outside, inside)
	if err != nil {
		// What has arrived is still delivered, such as the answer that says why.
		close(uploadFailed)
		_, _ = outside.SetLinger(0), outside.CloseRead()
	} else {
		_ = outside.CloseWrite()
	}
	select {
	case <-downloaded:
	case <-commandGone.Done():
		_, _ = outside.Close(), inside.Close()
		<-downloaded
	}
	return sent, received
}
