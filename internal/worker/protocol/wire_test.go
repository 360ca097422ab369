package protocol

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
)

func small() int64 { return 64 }

func drawFrame(t *rapid.T) Frame {
	f := Frame{Kind: Kind(rapid.IntRange(1, 6).Draw(t, "kind")), Stream: Stream(rapid.IntRange(0, 4).Draw(t, "stream"))}
	switch f.Kind {
	case KindMessage, KindData:
		f.Body = rapid.SliceOfN(rapid.Byte(), 1, 64).Draw(t, "body")
	case KindCredit:
		f.Body = rapid.SliceOfN(rapid.Byte(), 4, 4).Draw(t, "credit")
	}
	return f
}

// Whatever is done to the bytes, the frames that are read are those bytes, up to a typed error.
func TestTheReaderTakesFramesOrSaysWhyNot(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var sent, again bytes.Buffer
		for _, f := range rapid.SliceOfN(rapid.Custom(drawFrame), 1, 8).Draw(t, "frames") {
			_ = WriteFrame(&sent, f)
		}
		data, spoilt := sent.Bytes(), rapid.IntRange(0, 3).Draw(t, "spoilt")
		for range spoilt {
			at := rapid.IntRange(0, len(data)-1).Draw(t, "at")
			if data[at] = rapid.Byte().Draw(t, "byte"); rapid.Bool().Draw(t, "cut") {
				data = data[:at+1]
			}
		}
		from := iotest.OneByteReader(bytes.NewReader(data))
		f, err := ReadFrame(from, small)
		for ; err == nil; f, err = ReadFrame(from, small) {
			if _ = WriteFrame(&again, f); f.Kind == KindMessage && len(f.Body) > 64 || f.Stream >= streamCount {
				t.Fatalf("it took %v", f)
			}
		}
		whole := errors.Is(err, io.EOF)
		if !bytes.HasPrefix(data, again.Bytes()) || whole != (again.Len() == len(data)) || !whole && (spoilt == 0 || !errors.Is(err, ErrGarbled) && !errors.Is(err, io.ErrUnexpectedEOF)) {
			t.Fatalf("read %q of %q, and then %v", again.Bytes(), data, err)
		}
	})
}

type recorded struct{ io.Reader }

func (recorded) Write(data []byte) (int, error) { return len(data), nil }
func (recorded) Close() error                   { return nil }

func FuzzAConversationEnds(f *testing.F) {
	f.Add([]byte("\x01\x00\x00\x00\x00\x0e{\"start\":true}\x02\x01\x00\x00\x00\x01x"))
	f.Add([]byte("\x01\x00\xff\xff\xff\xff"))
	f.Add([]byte("\x03\x00\x00\x00\x00\x04\xff\xff\xff\xff\x04\x01\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		c := Open(recorded{bytes.NewReader(data)}, Options{})
		for range c.Messages { // until it ends
		}
		if err := c.Err(); !errors.Is(err, ErrGarbled) && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatal(err)
		}
	})
}

func TestAStreamThatIsNotReadHoldsUpNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		one, other := net.Pipe()
		a, b := Open(one, Options{}), Open(other, Options{})
		defer a.Close()
		b.Reader(Stdout).Allow(Window)
		go func() {
			_, _ = a.Writer(Stdout).Write(make([]byte, 3*Window))
			_ = a.Writer(Stdout).Close()
		}()
		time.Sleep(time.Hour) // on beats alone
		if err := a.Send(Message{Signal: "\xff"}); err != nil || (<-b.Messages).Signal != "\xff" || b.Reader(Stdout).Ended() {
			t.Fatalf("got %v and %v", err, b.Err())
		}
		if n, err := io.Copy(io.Discard, b.Reader(Stdout)); n != 3*Window || err != nil {
			t.Fatalf("got %d and %v", n, err)
		}
	})
}

func TestOnlyAPatientSideWaitsOutSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for patient, want := range map[bool]error{false: ErrSilent, true: nil} {
			line, _ := net.Pipe()
			c := Open(line, Options{NoTimeout: patient})
			if time.Sleep(2 * time.Minute); !errors.Is(c.Err(), want) {
				t.Errorf("got %v", c.Err())
			}
			c.Close()
		}
	})
}
