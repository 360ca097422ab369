package filetree

import (
	"bytes"
	"io"
	"os"
)

// block is the least that a file system leaves out of a sparse file.
const block = 4096

var zeros [block]byte

// writeSparse has write fill a new, empty file, and leaves a hole for each block of zeros.
func writeSparse(file *os.File, write func(io.Writer) error) error {
	w := &sparseWriter{file: file}
	if err := write(w); err != nil {
		return err
	}
	if w.written == w.size {
		return nil
	}
	return file.Truncate(w.size) // it ends in a hole
}

type sparseWriter struct {
	file *os.File
	// size counts all that it was given, and written is the end of the last data.
	size, written int64
}

func (w *sparseWriter) Write(data []byte) (int, error) {
	for done := 0; done < len(data); {
		n, hole := nextRun(data[done:], w.size)
		if !hole {
			if _, err := w.file.WriteAt(data[done:done+n], w.size); err != nil {
				return done, err
			}
			w.written = w.size + int64(n)
		}
		w.size += int64(n)
		done += n
	}
	return len(data), nil
}

// nextRun returns how much of data, which belongs at offset, is only blocks of zeros or only other blocks.
func nextRun(data []byte, offset int64) (n int, hole bool) {
	for n < len(data) {
		step := min(block-int((offset+int64(n))%block), len(data)-n)
		empty := bytes.Equal(data[n:n+step], zeros[:step])
		if n > 0 && empty != hole {
			break
		}
		n, hole = n+step, empty
	}
	return n, hole
}
