package opensandbox

import (
	"io"
	"os"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

// A spool holds the contents of files end to end, in a temp file.
type spool struct {
	*os.File
	starts map[string]int64
	size   int64
}

// newSpool has room for the files, to be written in this order.
func newSpool(files []filetree.Entry) (*spool, error) {
	file, err := os.CreateTemp("", "cordon-spool-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // where that fails, drop does it
	s := &spool{File: file, starts: map[string]int64{}}
	for _, e := range files {
		s.starts[e.Path] = s.size
		s.size += e.Size
	}
	return s, nil
}

func (s *spool) open(name string, size int64) io.ReadCloser {
	return io.NopCloser(io.NewSectionReader(s, s.starts[name], size))
}

// drop takes a nil spool too.
func (s *spool) drop() {
	if s != nil {
		_, _ = s.Close(), os.Remove(s.Name())
	}
}
