package vlink

import (
	"bufio"
	"encoding/gob"
	"errors"
	"io"
	"strings"
	"sync"
	"syscall"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/virtual/vfs"
)

// A Host is what a job reaches through the link. A job that only loads Python needs no files or streams.
type Host struct {
	Files          *vfs.FS
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// These are called by the methods of [Client] that have their names.
	Reserve  func(bytes int64) bool
	Loading  func(loading bool)
	Exited   func(status int)
	Exceeded func(cordon.Limit)
	Broke    func(reason string)
}

// A Server is Cordon's end. It serves one job at a time.
type Server struct {
	decoder *gob.Decoder
	sending sync.Mutex
	encoder *gob.Encoder
}

// NewServer waits for the client's greeting.
func NewServer(from io.Reader, to io.Writer) (*Server, error) {
	buffered := bufio.NewReaderSize(from, 64<<10)
	for {
		line, err := buffered.ReadString('\n')
		if err != nil {
			return nil, err
		}
		if strings.HasSuffix(line, greeting) {
			return &Server{decoder: gob.NewDecoder(buffered), encoder: gob.NewEncoder(to)}, nil
		}
	}
}

func (s *Server) send(r reply) {
	s.sending.Lock()
	defer s.sending.Unlock()
	_ = s.encoder.Encode(&r) // Serve finds out if the client has gone
}

// Serve hands over a job. It returns nil when the client is idle again, and an error when it has gone.
func (s *Server) Serve(job Job, host Host) error {
	s.send(reply{Job: &job})
	session := &session{Server: s, Host: host, open: map[uint64]*vfs.File{}}
	for {
		var r request
		if err := s.decoder.Decode(&r); err != nil {
			return err
		}
		if r.Op == opIdle {
			return nil
		}
		session.handle(r)
	}
}

type session struct {
	*Server
	Host
	open   map[uint64]*vfs.File
	lastID uint64
}

func (s *session) handle(r request) {
	switch r.Op {
	case opAddFile:
		s.Files.AddFile(r.Name, r.Mode, r.Text)
	case opWrite:
		if _, err := s.open[r.File].WriteAt(r.Data, r.Offset); err != nil {
			s.Exceeded(cordon.LimitMemory) // the program was told that it had worked
		}
	case opClose:
		_ = s.open[r.File].Close()
		delete(s.open, r.File)
	case opInput:
		go s.readInput(r.Number)
	case opStdout:
		_, _ = s.Stdout.Write(r.Data) // a failure ends the run
	case opStderr:
		_, _ = s.Stderr.Write(r.Data)
	case opLoading, opLoaded:
		s.Loading(r.Op == opLoading)
	case opExited:
		s.Exited(int(r.Number))
	case opExceeded:
		s.Exceeded(cordon.Limit(r.Text))
	case opBroke:
		s.Broke(r.Text)
	case opReserve:
		s.send(reply{Yes: s.Reserve(r.Number)})
	case opRead, opFileStat, opTruncate:
		s.answer(s.useFile(r))
	default:
		s.answer(s.useName(r))
	}
}

func (s *session) answer(answer reply, err error) {
	if err != nil {
		answer.Errno = syscall.EIO
		errors.As(err, &answer.Errno)
	}
	s.send(answer)
}

func (s *session) readInput(size int64) {
	data := make([]byte, size)
	n, err := s.Stdin.Read(data)
	answer := reply{Input: true, Data: data[:n], Yes: err == nil}
	if err != nil && !errors.Is(err, io.EOF) {
		answer.Text = err.Error()
	}
	s.send(answer)
}

func (s *session) useFile(r request) (reply, error) {
	file := s.open[r.File]
	switch {
	case file == nil:
		return reply{}, syscall.EBADF
	case r.Op == opTruncate:
		return reply{}, file.Truncate(r.Number)
	case r.Op == opFileStat:
		info, err := file.Stat()
		return reply{Infos: []vfs.Info{info}}, err
	}
	data := make([]byte, r.Number)
	n, err := file.ReadAt(data, r.Offset)
	return reply{Data: data[:n]}, err
}

func (s *session) useName(r request) (answer reply, err error) {
	view := vfs.View{FS: s.Files, Program: r.Program}
	switch r.Op {
	case opOpen:
		return s.openFile(view, r)
	case opStat, opLstat:
		answer.Infos = make([]vfs.Info, 1)
		answer.Infos[0], err = view.Stat(r.Name, r.Op == opStat)
	case opReadDir:
		answer.Infos, err = view.ReadDir(r.Name)
	case opReadlink:
		answer.Text, err = view.Readlink(r.Name)
	case opResolve:
		answer.Text, err = view.Resolve(r.Name)
	case opOutside:
		answer.Yes = view.Outside(r.Name)
	case opMkdir:
		err = view.Mkdir(r.Name, r.Mode)
	case opSymlink:
		err = view.Symlink(r.Text, r.Name)
	case opRemove:
		err = view.Remove(r.Name)
	case opRename:
		err = view.Rename(r.Name, r.Text)
	case opChmod:
		err = view.Chmod(r.Name, r.Mode)
	case opTouch:
		err = view.Touch(r.Name, r.Time)
	default:
		err = syscall.ENOSYS
	}
	return answer, err
}

func (s *session) openFile(view vfs.View, r request) (reply, error) {
	file, err := view.Open(r.Name, r.Flag, r.Mode)
	if err != nil {
		return reply{}, err
	}
	s.lastID++
	s.open[s.lastID] = file
	return reply{File: s.lastID, Text: file.Device}, nil
}
