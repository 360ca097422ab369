package notify

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

// ownRequest is a call of the test's own process.
func ownRequest(number uint32, args ...uint64) *Request {
	call := seccomp.Call{Thread: int32(os.Getpid()), Number: number}
	copy(call.Args[:], args)
	r := new(Request)
	r.Reset(call, new(Cache))
	return r
}

func TestTextIsReadUpToAPageThatIsClosed(t *testing.T) {
	page := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 3*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	fixture.Must(t, err)
	defer func() { fixture.Must(t, unix.Munmap(memory)) }()
	fixture.Must(t, unix.Mprotect(memory[2*page:], unix.PROT_NONE))
	read := func(text string, gap int) (*Request, string, bool) {
		at := memory[2*page-gap-len(text):]
		copy(at, text)
		r := ownRequest(unix.SYS_CHDIR)
		got, ok := r.Text(uint64(uintptr(unsafe.Pointer(&at[0]))))
		return r, got, ok
	}
	property.Check(t, func(t *rapid.T) {
		want := strings.Repeat("a", rapid.IntRange(0, unix.PathMax-1).Draw(t, "length"))
		_, got, ok := read(want+"\x00", rapid.IntRange(0, 300).Draw(t, "gap"))
		if !ok || got != want {
			t.Fatalf("got %d of %d bytes, %v", len(got), len(want), ok)
		}
	})
	if r, _, ok := read("no end", 0); ok || !errors.Is(r.Lost, unix.EFAULT) {
		t.Errorf("text that runs into the closed page: %v, %v", ok, r.Lost)
	}
	if r, _, ok := read(strings.Repeat("a", unix.PathMax)+"\x00", 0); ok || r.Lost != nil {
		t.Errorf("text that is too long for a path: %v, %v", ok, r.Lost)
	}
}

func TestFlagsOfOpenAndRenameAreNotTakenForATFlags(t *testing.T) {
	const all = ^uint64(0)
	for number, want := range map[uint32]bool{
		unix.SYS_NEWFSTATAT: true,
		unix.SYS_LINKAT:     true,
		unix.SYS_OPENAT:     false,
		unix.SYS_RENAMEAT2:  false,
		unix.SYS_MKDIRAT:    false,
	} {
		if got := ownRequest(number, all, all, all, all, all).HasAT(unix.AT_EMPTY_PATH); got != want {
			t.Errorf("syscall %d: got %v", number, got)
		}
	}
}

func TestPathOfTellsARemovedFileFromOneThatIsNamedSo(t *testing.T) {
	path := fixture.New(t).Workspace + "/a (deleted)"
	file, err := os.Create(path)
	fixture.Must(t, err)
	defer file.Close()
	r := ownRequest(unix.SYS_FCHMOD)
	defer r.cache.Clear()
	for range 3 { // the later ones go through the cache
		if got := r.PathOf(int(file.Fd())); got != path {
			t.Errorf("got %q, want %q", got, path)
		}
	}
	fixture.Must(t, os.Remove(path))
	if got := r.PathOf(int(file.Fd())); got != "" || r.Lost != nil {
		t.Errorf("a removed file is at %q: %v", got, r.Lost)
	}
}

func TestEachScopeSendsWhatTheOneBeforeItSends(t *testing.T) {
	var filters []seccomp.Program
	for scope := Nothing; scope <= Walks; scope++ {
		filters = append(filters, seccomp.Compile(Filter(scope)))
	}
	const cwd = 1<<64 + unix.AT_FDCWD
	arg := rapid.SampledFrom([]uint64{0, 3, cwd, unix.O_WRONLY, unix.W_OK, unix.O_DIRECTORY})
	property.Check(t, func(t *rapid.T) {
		args := [6]uint64(rapid.SliceOfN(arg, 6, 6).Draw(t, "args"))
		for number := range shapes {
			sent := false
			for scope, filter := range filters {
				sends := filter.Decide(number, args) == seccomp.Notify
				if sent && !sends || sends && Scope(scope) == Nothing {
					t.Fatalf("scope %d sends syscall %d: %v", scope, number, sends)
				}
				sent = sends
			}
			if !sent && number == unix.SYS_OPENAT {
				t.Fatal("no scope sends this open")
			}
		}
	})
}

func TestABusyThreadsMemoryIsKeptOpenUntilItExecutes(t *testing.T) {
	memory, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	fixture.Must(t, err)
	defer func() { fixture.Must(t, unix.Munmap(memory)) }()
	var cache Cache
	cache.KeepWorkingDirs()
	defer cache.Clear()
	now := time.Now()
	read := func(number uint32, want string) {
		copy(memory, want+"\x00")
		var r Request
		r.Reset(seccomp.Call{Thread: int32(os.Getpid()), Number: number}, &cache)
		r.Now = now
		if got, _ := r.Text(uint64(uintptr(unsafe.Pointer(&memory[0])))); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	for n := range 50 {
		read(unix.SYS_CHDIR, strings.Repeat("x", 10*n))
	}
	if !cache.memory.of(int32(os.Getpid())).open {
		t.Error("it is not kept open")
	}
	read(unix.SYS_EXECVE, "program")
	if cache.memory.of(int32(os.Getpid())).open {
		t.Error("it would be the old program's")
	}
}
