package stdio

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// consume plays a command that reads n bytes of its input and ends.
func consume(t *testing.T, stdin io.Reader, n int) (read, copied []byte) {
	t.Helper()
	var inputCopy bytes.Buffer
	s, err := Open(cordon.Command{Stdin: stdin, InputCopy: &inputCopy}, cordon.Limits{MaxOutput: 1 << 10})
	fixture.Must(t, err)
	fd, err := unix.Dup(s.Files[0])
	fixture.Must(t, errors.Join(err, s.Attach(-1)))
	s.Start()
	theirs := os.NewFile(uintptr(fd), "stdin")
	read, err = io.ReadAll(io.LimitReader(theirs, int64(n)))
	fixture.Must(t, errors.Join(err, theirs.Close()))
	<-s.Drain()
	fixture.Must(t, s.Close())
	return read, inputCopy.Bytes()
}

func TestTheCopyIsWhatWasReadAndTheRestStays(t *testing.T) {
	data, path := make([]byte, 2*peekLimit), t.TempDir()+"/input"
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	fixture.Must(t, os.WriteFile(path, data, 0o600))
	for _, n := range []int{0, 1, 4095, 4096, 4097, 100_000, peekLimit + 10_000, len(data) + 1} {
		file, fileErr := os.Open(path)
		pipe, writer, err := os.Pipe()
		fixture.Must(t, errors.Join(fileErr, err))
		go func() {
			_, _ = writer.Write(data)
			_ = writer.Close()
		}()
		want := data[:min(n, len(data))]
		for kind, stdin := range map[string]io.Reader{"file": file, "pipe": pipe, "reader": bytes.NewReader(data)} {
			if read, copied := consume(t, stdin, n); !bytes.Equal(read, want) || !bytes.Equal(copied, want) {
				t.Errorf("%d bytes of a %s: %d read, %d copied", n, kind, len(read), len(copied))
			}
			if kind == "file" || kind == "pipe" && n < peekLimit {
				if rest, err := io.ReadAll(stdin); err != nil || !bytes.Equal(rest, data[len(want):]) {
					t.Errorf("%d bytes of a %s: %d left, %v", n, kind, len(rest), err)
				}
			}
		}
		fixture.Must(t, errors.Join(file.Close(), pipe.Close()))
	}
}
