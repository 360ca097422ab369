package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Server listens on a loopback port only, and asks for a password.
type Server struct {
	// URL is that of its first database, as its superuser.
	URL string

	tb       testing.TB // nil if it is shared
	bin, dir string
	port     int

	mu      sync.Mutex
	running *process
}

// Start starts a server, which ends with the test or with its process.
func Start(tb testing.TB) *Server {
	tb.Helper()
	s, err := Launch()
	if err != nil {
		tb.Fatal(err)
	}
	s.tb = tb
	tb.Cleanup(s.Close)
	return s
}

// Launch starts a server for many tests to share. Call Close after the last.
func Launch() (_ *Server, err error) {
	s := &Server{}
	s.bin, err = programs()
	if err != nil {
		return nil, err
	}
	// Not in a test's own folder, which another user cannot reach.
	s.dir, err = os.MkdirTemp("/tmp", "cordon-pgtest-")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	password := rand.Text()
	if err := s.initialise(password); err != nil {
		return nil, err
	}
	// Another process may take the port before the server does.
	for range 5 {
		s.port, err = freePort()
		if err != nil {
			return nil, err
		}
		s.URL = fmt.Sprintf("postgres://cordon:%s@127.0.0.1:%d/postgres?sslmode=disable", password, s.port)
		err = s.start()
		if err == nil {
			return s, nil
		}
	}
	return nil, err
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

func (s *Server) initialise(password string) error {
	file := filepath.Join(s.dir, "password")
	if err := errors.Join(os.WriteFile(file, []byte(password), 0o600), handOver(file), handOver(s.dir)); err != nil {
		return err
	}
	p, err := s.spawn(
		"initdb",
		"-D",
		"data",
		"-U",
		"cordon",
		"--pwfile",
		file,
		"-A",
		"scram-sha-256",
		"-E",
		"UTF8",
		"--locale",
		"C",
		"--no-sync",
	)
	if err != nil {
		return err
	}
	<-p.done
	if p.err != nil {
		return fmt.Errorf("initdb: %w\n%s", p.err, s.log())
	}
	return nil
}

func (s *Server) start() error {
	p, err := s.spawn(
		"postgres",
		"-D",
		"data",
		"-p",
		strconv.Itoa(s.port),
		"-h",
		"127.0.0.1",
		"-c",
		"unix_socket_directories=",
		"-c",
		"shared_buffers=32MB",
		"-c",
		"max_connections=200",
		"-c",
		"dynamic_shared_memory_type=mmap",
	)
	if err != nil {
		return err
	}
	// The last line of its own file says when it is ready. Trying the port could reach someone else.
	for deadline := time.After(time.Minute); ; {
		status, _ := os.ReadFile(filepath.Join(s.dir, "data", "postmaster.pid"))
		if strings.HasPrefix(string(status), fmt.Sprintln(p.Pid)) && strings.HasSuffix(strings.TrimSpace(string(status)), "ready") {
			s.running = p
			return nil
		}
		select {
		case <-p.done:
			return fmt.Errorf("postgres ended: %w\n%s", p.err, s.log())
		case <-deadline:
			p.end(syscall.SIGQUIT)
			return fmt.Errorf("postgres did not get ready\n%s", s.log())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (s *Server) log() []byte {
	text, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	return text[max(len(text)-4096, 0):]
}

func (s *Server) stop(how syscall.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running != nil {
		s.running.end(how)
		s.running = nil
	}
}

// Stop ends the server as a crash would, with no checkpoint, and waits for that.
func (s *Server) Stop() { s.stop(syscall.SIGQUIT) }

// Restart starts the server again on the same port. If it runs, it is shut down in order first.
func (s *Server) Restart() {
	s.stop(syscall.SIGINT)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.start(); err != nil && s.tb != nil {
		s.tb.Error(err)
	} else if err != nil {
		panic(err)
	}
}

// Close stops the server and removes its files.
func (s *Server) Close() {
	s.Stop()
	_ = os.RemoveAll(s.dir)
}

// NewDatabase makes an empty database, and returns its URL.
func (s *Server) NewDatabase(tb testing.TB) string {
	tb.Helper()
	name, ctx := "test_"+strings.ToLower(rand.Text()), context.Background()
	conn, err := pgx.Connect(ctx, s.URL)
	if err != nil {
		tb.Fatal(err)
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "CREATE DATABASE "+name); err != nil {
		tb.Fatal(err)
	}
	return strings.Replace(s.URL, "/postgres?", "/"+name+"?", 1)
}
