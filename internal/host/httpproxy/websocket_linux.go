package httpproxy

import (
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"slices"
)

func checkUpgrade(response *http.Response, scrub *scrubber) error {
	_, writable := response.Body.(io.Writer)
	if !writable || !isWebSocket(response.Header) || !isWebSocket(response.Request.Header) {
		return errors.New("it switched to a protocol that was not asked for")
	}
	if scrub.active() && response.Header.Get("Sec-Websocket-Extensions") != "" {
		return errors.New("it chose an extension of WebSocket that was not asked for")
	}
	return nil
}

// joinWebSocket returns when either side has ended.
func (l *link) joinWebSocket(w http.ResponseWriter, response *http.Response, scrub *scrubber) {
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer client.Close()
	l.framing.upgrade()
	// A failure to write comes back from Flush.
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = scrub.header(response.Header).Write(buffered)
	_, _ = buffered.WriteString("\r\n")
	if buffered.Flush() != nil {
		return
	}
	go func() {
		defer response.Body.Close()
		_, _ = io.Copy(response.Body.(io.Writer), buffered.Reader) // either way it is over
	}()
	if scrub.active() {
		_ = copyFrames(client, response.Body, scrub)
	} else {
		_, _ = io.Copy(client, response.Body)
	}
}

// The bits of a frame's first byte.
const (
	finalFrame   = 0x80
	reservedBits = 0x70
	controlFrame = 0x08
)

// maxFrame is the size above which a frame is passed on in fragments.
const maxFrame = 1 << 20

// copyFrames scrubs a server's messages, which may have a secret across two fragments. It returns at the first error.
func copyFrames(client io.Writer, server io.Reader, scrub *scrubber) error {
	var held []byte
	for {
		first, left, err := readFrameHead(server)
		if err != nil {
			return err
		}
		for more := true; more; first &= finalFrame { // a later fragment has no opcode
			size := min(left, maxFrame)
			left -= size
			more = left > 0
			var payload []byte
			if first&controlFrame == 0 {
				payload, held = held, nil
			}
			payload = append(payload, make([]byte, size)...)
			if _, err := io.ReadFull(server, payload[len(payload)-int(size):]); err != nil {
				return err
			}
			start := first
			if more {
				start &^= finalFrame
			}
			ended := start&(finalFrame|controlFrame) != 0
			ready := scrub.replace(payload, ended)
			if !ended {
				payload, held = payload[:ready], slices.Clone(payload[ready:])
			}
			if _, err := client.Write(append(frameHead(start, len(payload)), payload...)); err != nil {
				return err
			}
		}
	}
}

func readFrameHead(server io.Reader) (first byte, size uint64, err error) {
	var head [2]byte
	if _, err := io.ReadFull(server, head[:]); err != nil {
		return 0, 0, err
	}
	const masked = 0x80
	if head[0]&reservedBits != 0 || head[1]&masked != 0 {
		return 0, 0, errors.New("a frame is compressed or masked")
	}
	var long [8]byte
	switch head[1] {
	case 126:
		_, err = io.ReadFull(server, long[6:])
	case 127:
		_, err = io.ReadFull(server, long[:])
	default:
		long[7] = head[1]
	}
	return head[0], binary.BigEndian.Uint64(long[:]), err
}

func frameHead(first byte, size int) []byte {
	switch {
	case size < 126:
		return []byte{first, byte(size)}
	case size < 1<<16:
		return binary.BigEndian.AppendUint16([]byte{first, 126}, uint16(size))
	}
	return binary.BigEndian.AppendUint64([]byte{first, 127}, uint64(size))
}
