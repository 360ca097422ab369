package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/hook"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
)

const (
	// maxRequests is as many commands as a lasting sandbox takes at once.
	maxRequests    = 64
	requestTimeout = 10 * time.Second
	// gracePeriod is how long a command has to end and be recorded once its caller is gone.
	gracePeriod = 10 * time.Second
)

// A Server is the end of the channel that is outside. It runs each command as an agent's hook would have,
// in a process of its own, from a command line in which the agent chooses only the text and the limits.
type Server struct {
	Run       *Run
	Workspace string
	// Sandbox is the lasting one that the person has chosen for the commands, if any.
	Sandbox string
	// Launcher has the person's flags.
	Launcher hook.Launcher

	// Session is set by Start.
	Session hook.Session

	state    hook.State
	began    time.Time
	listener *net.UnixListener
	stop     context.CancelFunc
	serving  sync.WaitGroup
}

// Start makes the socket, and serves until Close.
func (s *Server) Start(ctx context.Context) (err error) {
	dir := s.Run.Home.Dir
	_ = os.Remove(path.Join(dir, socketName)) // that of the last session
	s.listener, err = ipc.Listen(dir)
	if err != nil {
		return fmt.Errorf("make the socket for the agent's commands: %w", err)
	}
	s.state, s.began = hook.StateIn(s.Run.Trail.Dir()), time.Now()
	s.Session = hook.Session{Agent: hook.WholeAgent, Owner: os.Getpid(), ID: trail.NewID()}
	ctx, s.stop = context.WithCancel(ctx)
	s.serving.Go(func() { s.accept(ctx) })
	return nil
}

// Close ends the commands that still run.
func (s *Server) Close() {
	s.stop()
	_ = s.listener.Close()
	s.serving.Wait()
	s.state.EndSession(s.Session.ID)
}

func (s *Server) accept(ctx context.Context) {
	room := make(chan struct{}, maxRequests)
	for ctx.Err() == nil {
		socket, err := s.listener.AcceptUnix()
		if err != nil {
			time.Sleep(10 * time.Millisecond) // as when descriptors have run out
			continue
		}
		room <- struct{}{}
		s.serving.Go(func() {
			s.serve(ctx, &ipc.Conn[message]{UnixConn: socket})
			<-room
		})
	}
}

func (s *Server) serve(ctx context.Context, conn *ipc.Conn[message]) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetReadDeadline(time.Now().Add(requestTimeout))
	request, descriptors, err := conn.Receive()
	if err != nil {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	var streams []*os.File
	for _, fd := range descriptors {
		streams = append(streams, os.NewFile(uintptr(fd), "stream"))
	}
	defer closeAll(streams)

	var reply Reply
	switch {
	case request.BeforeTool:
		s.Run.Home.toolBegins(request.Files)
		s.Run.beforeTool(ctx)
	case request.AfterTool != nil:
		s.Run.Home.toolEnds(request.Files)
		reply.Denials = s.Run.afterTool(ctx, textfmt.Shorten(textfmt.Line(*request.AfterTool), 80))
	case !areStreams(descriptors):
		err = errors.New("the request does not have three streams")
	case request.Command != nil:
		reply, err = s.command(ctx, conn, *request.Command, streams)
	default:
		reply, err = s.elevate(ctx, conn, request.Elevate, streams)
	}
	if err != nil {
		reply.Error = err.Error()
	}
	_ = conn.Send(message{Reply: &reply}) // its caller may be gone
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// areStreams refuses a descriptor that only names a file, which its sender need not be allowed to open.
func areStreams(descriptors []int) bool {
	return len(descriptors) == 3 && !slices.ContainsFunc(descriptors, func(fd int) bool {
		var stat unix.Stat_t
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		if err != nil || unix.Fstat(fd, &stat) != nil {
			return true
		}
		return flags&unix.O_PATH != 0 || stat.Mode&unix.S_IFMT == unix.S_IFDIR
	})
}

// startsInWorkspace says nothing about a place outside, not even whether it exists. The run checks again.
func (s *Server) startsInWorkspace(dir string) bool {
	if path.Clean(dir) != dir || !paths.Within(dir, s.Workspace) {
		return false
	}
	return paths.Within(paths.Canonical(dir), s.Workspace)
}

func (s *Server) command(ctx context.Context, conn *ipc.Conn[message], c Command, streams []*os.File) (Reply, error) {
	if !s.startsInWorkspace(c.Dir) {
		const format = "the working folder %s is outside the workspace %s; start in the workspace, and use cd"
		return Reply{}, fmt.Errorf(format, textfmt.Word(c.Dir), s.Workspace)
	}
	relay := hook.Relayed{
		Session:     s.Session,
		Workspace:   s.Workspace,
		Command:     s.Run.Home.withRealPaths(c.Text),
		ReadOnly:    c.ReadOnly || s.Run.Home.ReadOnly(),
		Protect:     c.Protect,
		Confirm:     c.Confirm,
		Asked:       c.Asked,
		Warning:     c.Warning,
		TracksDir:   c.TracksDir,
		ResetReason: c.ResetReason,
	}
	args, link, err := relay.Issue(s.Launcher, s.state)
	if err != nil {
		return Reply{}, err
	}
	s.Run.beforeCommand(ctx)
	reply, err := runChild(conn, args, c.Dir, streams)
	if link != "" {
		reply.Dir, _ = os.Readlink(link) // there is none after a failure
		_ = os.Remove(link)
	}
	return reply, err
}

// mayElevate is true of this session's commands. Another run, such as the person's own, may have a wider policy,
// and the agent would get its output.
func (s *Server) mayElevate(ctx context.Context, id string) bool {
	run, err := s.Run.Trail.Run(ctx, id)
	if err != nil || run.ID != id || run.Policy == nil {
		return false
	}
	if run.Policy.Workspace != s.Workspace || run.Time.Before(s.began.Add(-time.Second)) {
		return false
	}
	// A command runs by itself if the session's sandbox could not start.
	own := []string{"", s.Sandbox, s.Session.SandboxName()}
	return run.Policy.Hooked && slices.Contains(own, run.Policy.Sandbox)
}

func (s *Server) elevate(ctx context.Context, conn *ipc.Conn[message], id string, streams []*os.File) (Reply, error) {
	if !s.mayElevate(ctx, id) {
		return Reply{}, fmt.Errorf("no run of this session has the id %.80q; run the command again to get an offer", id)
	}
	s.Run.beforeCommand(ctx)
	return runChild(conn, s.Launcher.Request(id), s.Workspace, streams)
}

// runChild runs Cordon for as long as its caller inside lives, and passes on that one's signals.
func runChild(conn *ipc.Conn[message], args []string, dir string, streams []*os.File) (Reply, error) {
	if strings.ContainsRune(strings.Join(args, ""), 0) {
		return Reply{}, errors.New("the command has a NUL byte, which no shell takes")
	}
	// The child is signalled when the thread that has started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	child := &exec.Cmd{
		Path: args[0], Args: args, Dir: dir,
		Stdin: streams[0], Stdout: streams[1], Stderr: streams[2],
		// The person's terminal is the agent's alone.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Pdeathsig: unix.SIGTERM},
	}
	if err := child.Start(); err != nil {
		return Reply{}, err
	}
	closeAll(streams)
	go passSignals(conn, child.Process)
	_ = child.Wait() // its status says it all
	status := child.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return Reply{Status: 128 + int(status.Signal())}, nil
	}
	return Reply{Status: status.ExitStatus()}, nil
}

// passSignals ignores its errors, which mean that the child has ended.
func passSignals(conn *ipc.Conn[message], child *os.Process) {
	for {
		m, descriptors, err := conn.Receive()
		if err != nil {
			break
		}
		ipc.Close(descriptors)
		if slices.Contains(relayed, os.Signal(m.Signal)) {
			_ = child.Signal(m.Signal)
		}
	}
	if child.Signal(unix.SIGTERM) == nil {
		time.AfterFunc(gracePeriod, func() { _ = child.Kill() })
	}
}
