package hook

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/skills/hiddencode"
)

const (
	// scriptsFD leads from the command's shell to the hook's run.
	scriptsFD = 7
	// maxScriptCalls is how many of one command are served at once.
	maxScriptCalls = 16
)

// A ScriptGate is a backend on which shell text starts skills' scripts as runs of their own. So a
// script passes the gates, and what was granted to it is not given to the rest of the text.
type ScriptGate struct {
	Backend cordon.Backend
	// Binary is the absolute path of cordon, and Dirs are the further places of skills.
	Binary string
	Dirs   []string
	// Run runs a script with the streams of cmd. It is false for a file that is no skill's.
	Run func(ctx context.Context, call ScriptCall, cmd cordon.Command) (status int, isSkill bool)
	// Ungranted returns the skills within a command's reach whose code has no grant.
	Ungranted func(ctx context.Context, reach Reach) ([]hiddencode.Skill, error)
	// Hints, which Run can add to, go into the command's result.
	Hints *Hints
}

// Hints collects sentences from scripts that run at once.
type Hints struct {
	mu    sync.Mutex
	lines []string
}

// Add keeps the first few different ones.
func (h *Hints) Add(line string) {
	const most = 10
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.lines) < most && !slices.Contains(h.lines, line) {
		h.lines = append(h.lines, line)
	}
}

// Unwrap makes the gate a [cordon.Wrapper].
func (g ScriptGate) Unwrap() cordon.Backend { return g.Backend }

// Prepare takes a command from [cordon.Shell].
func (g ScriptGate) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	around := ScriptCall{File: cmd.Dir + "/file"}.SkillDirs()
	reach := reachOf(cmd, policy.Workspace, around, g.Dirs)
	if len(reach) == 0 {
		return g.prepareGated(ctx, cmd, policy, len(around) > 0)
	}
	hidden, err := g.Ungranted(ctx, reach)
	if err != nil {
		return nil, err
	}
	prepared, err := g.prepareGated(ctx, cmd, hiddencode.Hide(policy, hidden), len(around) > 0)
	if err != nil {
		return nil, err
	}
	return cordon.WrapRun(prepared, func(ctx context.Context, run cordon.RunFunc) (*cordon.Result, error) {
		result, err := run(ctx)
		if result == nil {
			return nil, err
		}
		for _, skill := range hidden {
			skill.Explain(result)
		}
		return result, err
	}), nil
}

func (g ScriptGate) prepareGated(
	ctx context.Context, cmd cordon.Command, policy cordon.Policy, inSkill bool,
) (cordon.Prepared, error) {
	last := len(cmd.Args) - 1
	text := cmd.Args[last]
	if inSkill || MayStartSkill(append([]string{text}, cmd.Exports...), g.Dirs) {
		text = gateScripts(text, g.Binary)
	}
	// An earlier command's function may have been gated.
	isGated := func(entry string) bool { return strings.Contains(entry, Quote(g.Binary, "hook", "start")) }
	if text == cmd.Args[last] && !slices.ContainsFunc(cmd.Exports, isGated) {
		return g.Backend.Prepare(ctx, cmd, policy)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "scripts")
	defer theirs.Close()
	ours, err := ipc.Adopt(os.NewFile(uintptr(pair[0]), "scripts"))
	if err != nil {
		return nil, err
	}
	cmd.Args = append(slices.Clone(cmd.Args[:last]), text)
	cmd.ExtraFiles = withFile(cmd.ExtraFiles, scriptsFD, theirs)
	prepared, err := g.Backend.Prepare(ctx, cmd, policy)
	if err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	return cordon.WrapRun(prepared, func(ctx context.Context, run cordon.RunFunc) (*cordon.Result, error) {
		wanted, cancel := context.WithCancel(ctx)
		cut := make(chan bool)
		go func() { cut <- g.serve(wanted, ours) }()
		result, err := run(ctx)
		cancel()
		_ = ours.Close()
		wasCut := <-cut
		if wasCut {
			g.Hints.Add("a skill's script cannot stay in the background, and ended with the command")
		}
		if result != nil {
			result.Hints = append(result.Hints, g.Hints.lines...)
		}
		return result, err
	}), nil
}

// serve takes calls until the channel is closed, and reports whether any was cut short.
func (g ScriptGate) serve(ctx context.Context, channel *net.UnixConn) bool {
	var calls sync.WaitGroup
	var cut atomic.Bool
	room := make(chan struct{}, maxScriptCalls)
	for {
		rights := make([]byte, unix.CmsgSpace(4))
		n, size, _, _, err := channel.ReadMsgUnix(make([]byte, 1), rights)
		if err != nil || n == 0 {
			calls.Wait()
			return cut.Load()
		}
		controls, _ := unix.ParseSocketControlMessage(rights[:size])
		for _, control := range controls {
			files, _ := unix.ParseUnixRights(&control)
			for _, fd := range files {
				room <- struct{}{}
				calls.Go(func() {
					wasCut := g.answer(ctx, os.NewFile(uintptr(fd), "script"))
					cut.CompareAndSwap(false, wasCut)
					<-room
				})
			}
		}
	}
}

// answer serves one call, and reports whether the command ended before its script.
func (g ScriptGate) answer(command context.Context, socket *os.File) (wasCut bool) {
	conn, err := ipc.Over[scriptMessage](socket)
	if err != nil {
		return false
	}
	defer conn.Close()
	ctx, cancel := context.WithCancel(command)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	m, fds, err := conn.Receive()
	var files []*os.File
	for _, fd := range fds {
		file := os.NewFile(uintptr(fd), "stream")
		defer file.Close()
		files = append(files, file)
	}
	if err != nil || len(fds) != 3 {
		return false
	}
	go func() {
		_, _ = conn.Read(make([]byte, 1)) // which returns when the caller is killed
		cancel()
	}()
	var cmd cordon.Command
	if kind := streamKind(fds[0]); kind != 0 && kind != unix.S_IFCHR && !m.Call.OnInput {
		cmd.Stdin = files[0]
	}
	if streamKind(fds[1]) == 0 || streamKind(fds[2]) == 0 {
		return false
	}
	cmd.Stdout, cmd.Stderr = files[1], files[2]
	if isSameFile(files[1], files[2]) {
		cmd.Stderr = files[1]
	}
	status, isSkill := g.Run(ctx, m.Call, cmd)
	// Before the answer, which lets the command end.
	wasCut = command.Err() != nil
	_ = conn.Send(scriptMessage{Answer: scriptAnswer{Status: status, NoSkill: !isSkill}}) // the caller may have gone
	return wasCut
}

// streamKind returns a descriptor's file type, or zero if this process must not use it for
// the command. Sockets and the kernel's own files look at who reads or writes them.
func streamKind(fd int) uint32 {
	var stat unix.Stat_t
	var fs unix.Statfs_t
	if unix.Fstat(fd, &stat) != nil || unix.Fstatfs(fd, &fs) != nil {
		return 0
	}
	kernels := []int64{unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC}
	kind := stat.Mode & unix.S_IFMT
	if slices.Contains(kernels, fs.Type) || !slices.Contains([]uint32{unix.S_IFIFO, unix.S_IFREG, unix.S_IFCHR}, kind) {
		return 0
	}
	return kind
}

func isSameFile(a, b *os.File) bool {
	first, err := a.Stat()
	if err != nil {
		return false
	}
	second, err := b.Stat()
	return err == nil && os.SameFile(first, second)
}
