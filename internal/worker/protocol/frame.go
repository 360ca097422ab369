// Package protocol is the protocol between a requester and a worker: one run
// for each conversation, over anything that carries bytes in order. It has its
// own flow control and heartbeat, and asks neither of the transport.
package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// ErrGarbled means that the other side broke the protocol.
var ErrGarbled = errors.New("it broke the protocol")

// A Kind says what a frame holds.
type Kind byte

// The kinds of frame.
const (
	KindMessage Kind = iota + 1 // a [Message] as JSON
	KindData                    // bytes of a stream
	KindCredit                  // how many more of them the reader takes, in four bytes
	KindEnd                     // the writer has no more
	KindShut                    // the reader wants no more
	KindBeat
)

// A Stream is one of the flows of bytes in a conversation.
type Stream byte

// The streams. Upload and Download carry the contents of files, end to end.
const (
	Stdin Stream = iota
	Stdout
	Stderr
	Upload
	Download
	streamCount
)

const (
	// MaxMessage has room for the list of the largest workspace.
	MaxMessage = 32 << 20
	maxData    = 32 << 10
	headerSize = 6
)

// A Frame is a kind, a stream, a length in four bytes, and a body.
type Frame struct {
	Kind   Kind
	Stream Stream
	Body   []byte
}

// WriteFrame makes one call of Write.
func WriteFrame(to io.Writer, f Frame) error {
	data := append(make([]byte, 0, headerSize+len(f.Body)), byte(f.Kind), byte(f.Stream))
	_, err := to.Write(append(binary.BigEndian.AppendUint32(data, uint32(len(f.Body))), f.Body...))
	return err
}

// ReadFrame takes memory only for bytes that have come. It asks for the longest
// message that it may accept once it has the header.
func ReadFrame(from io.Reader, longest func() int64) (Frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return Frame{}, err
	}
	f, size := Frame{Kind: Kind(header[0]), Stream: Stream(header[1])}, int64(binary.BigEndian.Uint32(header[2:]))
	fits := false
	switch f.Kind {
	case KindMessage:
		fits = size > 0 && size <= longest()
	case KindData:
		fits = size > 0 && size <= maxData
	case KindCredit:
		fits = size == 4
	case KindEnd, KindShut, KindBeat:
		fits = size == 0
	}
	if !fits || f.Stream >= streamCount {
		return Frame{}, fmt.Errorf("%w with a frame that starts %q", ErrGarbled, header)
	}
	body := bytes.NewBuffer(make([]byte, 0, min(size, maxData)+bytes.MinRead))
	if _, err := io.CopyN(body, from, size); errors.Is(err, io.EOF) {
		return Frame{}, io.ErrUnexpectedEOF
	} else if err != nil {
		return Frame{}, err
	}
	f.Body = body.Bytes()
	return f, nil
}
