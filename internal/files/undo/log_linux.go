package undo

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

// logFile is a series of entries. Beside it lies a file for each content that is not in it, named for the file's ID.
const logFile = "log"

// The kinds of entry. The first five are written before the change that they are about.
const (
	// logName: the run changes path. other is its path before the run, with file and before, or "" if it is new.
	logName = iota + 1
	// logContent: file is saved as flags say, and was as before has it. other has its attributes.
	logContent
	// logAltered: file is about to be written, or to get another mode.
	logAltered
	// logMoving: what is at other, which before describes, may move to path. logMoved says whether it did.
	logMoving
	logMoved
	// logLeftOut names something in other, and logReason has there why the run is not saved whole.
	logLeftOut
	logReason
	// logChange: one of the run's changes in the end. See [change].
	logChange
	// logEnd is the last entry.
	logEnd
	// logRewritten: path, a file of git's, is as after has it, and has the content that it had.
	logRewritten
)

// The flags of an entry.
const (
	flagSecret = 1 << iota
	flagWritten
	flagHappened
	flagHasData
	flagUnlisted
	flagLinked
	flagCopied
	// flagHashed says that the data are the sum of the content.
	flagHashed
)

// A stat is what the log has of an inode. It is zero for a free name.
type stat struct {
	device, inode, links, mode, user, group uint64
	size, modified, changed                 uint64
}

func statOf(s *unix.Stat_t) stat {
	return stat{
		device:   s.Dev,
		inode:    s.Ino,
		links:    uint64(s.Nlink), //nolint:unconvert,nolintlint // its type differs between architectures
		mode:     uint64(s.Mode),
		user:     uint64(s.Uid),
		group:    uint64(s.Gid),
		size:     uint64(s.Size),
		modified: uint64(s.Mtim.Nano()),
		changed:  uint64(s.Ctim.Nano()),
	}
}

func (s *stat) fields() [9]*uint64 {
	return [9]*uint64{&s.device, &s.inode, &s.links, &s.mode, &s.user, &s.group, &s.size, &s.modified, &s.changed}
}

type inode struct{ device, number uint64 }

func (s *stat) id() inode    { return inode{s.device, s.inode} }
func (s *stat) exists() bool { return s.mode != 0 }
func (s *stat) isDir() bool  { return s.mode&unix.S_IFMT == unix.S_IFDIR }
func (s *stat) isFile() bool { return s.mode&unix.S_IFMT == unix.S_IFREG }
func (s *stat) isLink() bool { return s.mode&unix.S_IFMT == unix.S_IFLNK }

// stamp is [filetree.Entry.Stamp]. No command can set the time of change.
func (s *stat) stamp() string {
	return fmt.Sprintf("%x.%x.%x.%x", s.inode, s.size, s.modified, s.changed)
}

func (s *stat) kind() filetree.Kind {
	switch {
	case !s.exists():
		return ""
	case s.isDir():
		return filetree.Dir
	case s.isFile():
		return filetree.File
	case s.isLink():
		return filetree.Link
	}
	return filetree.Special
}

// An entry is numbers of variable width, of which the last three are the sizes of the two paths and the data.
type entry struct {
	kind, flags, file uint64
	// first and last are when the run changed the name, in Unix nanoseconds.
	first, last   uint64
	before, after stat
	path, other   string
	data          []byte
	// A reader gets where the data are instead.
	dataAt, dataSize int64
}

func (e *entry) appendTo(log []byte) []byte {
	for _, n := range [...]uint64{e.kind, e.flags, e.file, e.first, e.last} {
		log = binary.AppendUvarint(log, n)
	}
	for _, s := range [...]*stat{&e.before, &e.after} {
		for _, n := range s.fields() {
			log = binary.AppendUvarint(log, *n)
		}
	}
	for _, n := range [...]int{len(e.path), len(e.other), len(e.data)} {
		log = binary.AppendUvarint(log, uint64(n))
	}
	return append(append(append(log, e.path...), e.other...), e.data...)
}

// A logReader counts what it has read.
type logReader struct {
	*bufio.Reader
	at int64
}

func (r *logReader) ReadByte() (byte, error) {
	r.at++
	return r.Reader.ReadByte()
}

func (r *logReader) next() (e entry, err error) {
	const maxText = 16 << 20
	var pathSize, otherSize, dataSize uint64
	before, after := e.before.fields(), e.after.fields()
	numbers := append([]*uint64{&e.kind, &e.flags, &e.file, &e.first, &e.last}, before[:]...)
	for _, n := range append(append(numbers, after[:]...), &pathSize, &otherSize, &dataSize) {
		*n, err = binary.ReadUvarint(r)
		if err != nil {
			return e, err
		}
	}
	if e.kind == 0 || max(pathSize, otherSize) > maxText || dataSize > 1<<30 {
		return e, filetree.ErrDamaged
	}
	text := make([]byte, pathSize+otherSize)
	if _, err := io.ReadFull(r.Reader, text); err != nil {
		return e, err
	}
	e.path, e.other = string(text[:pathSize]), string(text[pathSize:])
	e.dataAt, e.dataSize = r.at+int64(len(text)), int64(dataSize)
	r.at = e.dataAt + e.dataSize
	_, err = r.Discard(int(dataSize))
	return e, err
}

// readLog stops before an entry that a kill has cut short.
func readLog(log *os.File, visit func(*entry)) error {
	r := &logReader{Reader: bufio.NewReaderSize(log, 64<<10)}
	for {
		e, err := r.next()
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("%s: %w", log.Name(), err)
		}
		visit(&e)
	}
}
