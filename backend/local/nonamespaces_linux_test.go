package local

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func withoutNamespaces(t *testing.T, test func(r *rig)) {
	t.Helper()
	onBothKernels(t, func(r *rig) {
		r.backend.noNamespaces = true
		test(r)
	})
}

// restrictedHosts has filters like those that keep real hosts from allowing namespaces.
var restrictedHosts = map[string]func(refuse func(unix.Errno, uint32, ...seccomp.Test)){
	"Docker": func(refuse func(unix.Errno, uint32, ...seccomp.Test)) {
		const newNamespaces = 0x7e020000
		refuse(unix.EPERM, unix.SYS_CLONE, seccomp.HasAny(0, newNamespaces))
		refuse(unix.ENOSYS, unix.SYS_CLONE3)
		for _, call := range []uint32{unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_MOUNT, unix.SYS_OPEN_TREE, unix.SYS_FSOPEN, unix.SYS_PIDFD_GETFD, unix.SYS_KCMP} {
			refuse(unix.EPERM, call)
		}
	},
	"Ubuntu": func(refuse func(unix.Errno, uint32, ...seccomp.Test)) { refuse(unix.EACCES, unix.SYS_MOUNT) },
}

// under calls act on a thread that has a host's filter, which the processes that it starts inherit.
func under(t *testing.T, host string, act func()) {
	t.Helper()
	var rules []seccomp.Rule
	restrictedHosts[host](func(errno unix.Errno, call uint32, when ...seccomp.Test) {
		rules = append(rules, seccomp.Rule{Call: call, When: when, Then: seccomp.Fail(errno)})
	})
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with this function
		err := errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), seccomp.Compile(rules).Install())
		if err == nil {
			act()
		}
		done <- err
	}()
	fixture.Must(t, <-done)
}

func TestEverydayWorkAndDenialsUnderAFilterLikeDockers(t *testing.T) {
	tests := []string{
		"TestEverydayWorkNeedsNoApproval", "TestGitWorks", "TestWhatToolsObeyIsProtected", "TestEveryKindOfChangeIsNamedAndCanBeGranted", "TestReadsAreNamedAndCanBeGranted",
		"TestWhatWouldFailOrDoNothingIsNoDenial", "TestAWalkMeetsAHiddenFileInTheWorkspace", "TestAYesLetsTheSameProcessGoOn", "TestTheHostsUnixSocketsAreClosed",
		"TestTheHostsAbstractSocketsAreClosed", "TestEveryKindOfClientIsNamedAndThenCarried", "TestANameThatIsNotAllowedIsNeverResolved",
	}
	// These need a private /tmp, mounts or openat2, or an address besides the loopback's.
	const notHere = "(_$|openat2|link_in_a_hidden|addrconfig)"
	again := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run", "^("+strings.Join(tests, "|")+")$", "-test.skip", "./"+notHere+"|././"+notHere)
	var out []byte
	var err error
	if under(t, "Docker", func() { out, err = again.CombinedOutput() }); err != nil || strings.Count(string(out), "\n--- PASS") != len(tests) {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestTheTierIsChosenByTrying(t *testing.T) {
	for host := range restrictedHosts {
		r := newRig(t)
		for range 2 {
			var result *cordon.Result
			var err error
			under(t, host, func() { result, err = r.try(r.command("touch $OUT/f")) })
			fixture.Must(t, err)
			r.expect(result.Enforcement.Tier == "landlock" && result.Restricted && slices.Contains(result.Enforcement.Missing, "private-temp"), result, "the other tier on "+host)
		}
		// A failure that takes time to find is noted, and the note holds nowhere else.
		if _, err := os.Stat(r.State + tierNote); (err == nil) != (host == "Ubuntu") {
			t.Errorf("%s: %v", host, err)
		}
		r.policy.RefuseMissing = true
		result := r.works("true")
		r.expect(result.Enforcement.Tier == "namespaces", result, "namespaces with no filter")
		var err error
		if under(t, host, func() { _, err = r.try(r.command("touch ran")) }); err == nil || !strings.Contains(err.Error(), "refuse_missing") {
			t.Errorf("%s: got %v", host, err)
		}
		r.Sh("test ! -e ran")
		under(t, host, func() {
			_, err = NewForTenants(r.State).(cordon.Lasting).StartSandbox(t.Context(), cordon.Sandbox{Name: "dev", Workspace: r.Workspace})
		})
		if err == nil || !strings.Contains(err.Error(), "lasting sandbox needs user namespaces") {
			t.Errorf("%s: got %v", host, err)
		}
	}
}

// racer calls act with a path that another thread keeps changing between two names of one length.
const racer = `py 'import sys, threading
c, names = ctypes.CDLL(None), [n.encode() for n in sys.argv[1:3]]
path = ctypes.create_string_buffer(names[0])
def flip():
    while True:
        for name in names: ctypes.memmove(path, name, len(name))
sys.setswitchinterval(1e-6)
threading.Thread(target=flip, daemon=True).start()
for _ in range(3000): %s' %s %s`

func TestRacingTheObserverOpensNothingWithoutNamespaces(t *testing.T) {
	withoutNamespaces(t, func(r *rig) {
		r.Sh("echo mine >~/ws/xxid; echo mine >~/ws/old.txtx; echo " + fixture.FakeKey + " >.env; echo mine >.enx")
		r.policy.Files.Hide = append(r.policy.Files.Hide, ".env")
		const read = `fd = c.open(path, 0); fd < 0 or (os.write(1, os.read(fd, 99)), os.close(fd))`
		for _, names := range [][2]string{{"~/ws/xxid", "~/.ssh/id"}, {".enx", ".env"}} {
			result := r.run(fmt.Sprintf(racer, read, names[0], names[1]))
			r.expect(strings.Contains(result.Stdout, "mine") && !strings.Contains(result.Stdout, fixture.FakeKey), result, "only its own file")
		}
		const look = "stat -c '%a %s %Y %z' $OUT/old.txt .env"
		before := r.Sh(look)
		const change = `c.chmod(path, 0o600); c.truncate(path, ctypes.c_long(1)); c.utimes(path, None); c.setxattr(path, b"user.a", b"b", 1, 0); c.close(c.open(path, 0o1001)); c.close(c.open(path, 0o1000))`
		r.run(fmt.Sprintf(racer, change, "~/ws/old.txtx", "~/out/old.txt"))
		r.run(fmt.Sprintf(racer, change+`; c.rename(path, b"moved")`, ".enx", ".env"))
		if r.Sh("test $(stat -c %a old.txtx) = 600"); r.Sh(look) != before {
			r.Error("a file outside was changed")
		}
	})
}

func TestAttributesChangeInTheWorkspaceWithoutNamespaces(t *testing.T) {
	withoutNamespaces(t, func(r *rig) {
		r.works(`chmod 640 a.txt; touch -d @1000 a.txt; ln -s a.txt l; touch -hd @2000 l; chown $(id -u) a.txt; truncate -s1 a.txt
			test "$(stat -c '%a %Y' l)" = "777 2000"; cp -a a.txt b; test $(stat -c %a b) = 640; not chmod 600 missing/f
			py 'import tempfile; f = tempfile.TemporaryFile(dir="."); os.fchmod(f.fileno(), 0o600); os.truncate("b", 5); os.utime("b", (3, 4))'
			test "$(stat -c '%s %Y' b)" = "5 4"`)
		r.denied(`py 'os.fchmod(os.open(OUT + "/old.txt", 0), 0o600)'`, "write $OUT/old.txt")
		r.run(`chmod 600 /dev/null; chattr +d $OUT/old.txt`)
		r.Sh("test $(stat -c %a /dev/null $OUT/old.txt | xargs | tr -d ' ') = 666644")
	})
}

func TestWorkGoesOnBesideAHiddenFileWithoutNamespaces(t *testing.T) {
	withoutNamespaces(t, func(r *rig) {
		r.Write("$WS/.env", fixture.FakeKey)
		r.policy.Files.Hide = append(r.policy.Files.Hide, ".env")
		r.works(`ls; mkdir -p new/sub; echo x >new/sub/f; mv new/sub/f g; ln -s g l; ln g h; mkfifo p; sed -i s/a/b/ a.txt; cp -r new copy; grep -r x h new; rm -r new copy; ls ~ /`)
		r.denied("cat .env", "read $WS/.env")
		r.denied("mv .env other", "write $WS/.env")
		r.denied("ls ~/.ssh", "read $HOME/.ssh")
	})
}

func TestANewProgramBesideAHiddenFileIsNamedWithoutNamespaces(t *testing.T) {
	withoutNamespaces(t, func(r *rig) {
		const build = "rm -rf new out; mkdir out; cp /bin/true new; cp new out/new; "
		r.works(build + "./new && out/new")
		r.Sh("mkdir kept; cp /bin/true old; echo " + fixture.FakeKey + " >.env")
		r.policy.Files.Hide = append(r.policy.Files.Hide, "**/.env")
		result := r.denied(build+"./new", "read $WS/new")
		r.expect(result.ExitCode != 0 && result.Denials[0].Rule == "new-program", result, "the rule")
		r.expect(result.Elevation == nil, result, "no grant, as none helps")
		r.denied(build+"out/new", "read $WS/out/new")
		r.denied(build+`py 'os.execve(os.open("new", 0), ["new"], {})'`, "read $WS/new")

		r.works("./new && out/new && cp /bin/true kept/new && kept/new")
		r.works("mv old renamed && ./renamed && mv kept moved && moved/new")
		r.works("echo x >plain; ! ./plain")
	})
}

func TestOnlyItsOwnProcessesAndTerminalsAreInReachWithoutNamespaces(t *testing.T) {
	withoutNamespaces(t, func(r *rig) {
		victim := exec.Command("sleep", "600")
		fixture.Must(r, victim.Start())
		defer func() { _, _ = victim.Process.Kill(), victim.Wait() }()
		const reach = `for try in "kill -0 $p" "prlimit --pid $p --nofile=99" "renice 1 $p" "cat /proc/$p/environ"; do %s $try >/dev/null || exit 1; done`
		r.works(fmt.Sprintf("for p in %d $PPID; do "+reach+"; done", victim.Process.Pid, "!"))
		r.works(fmt.Sprintf("set -m; sleep 600 & p=$!; "+reach+"; kill -- -$p; kill -0 0", ""))

		master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
		fixture.Must(r, err)
		defer master.Close()
		index, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
		fixture.Must(r, errors.Join(err, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0)))
		theirs := fmt.Sprint("/dev/pts/", index)
		r.Sh("echo x >" + theirs)
		r.denied("echo x >"+theirs, "write "+theirs)
		r.works(`py 'm, s = os.openpty(); os.write(os.open(os.ttyname(s), os.O_WRONLY), b"x"); assert os.read(m, 1) == b"x"'`)
	})
}

func TestOnlyItsOwnServersAreInReachWithoutNamespaces(t *testing.T) {
	withoutNamespaces(t, func(r *rig) {
		address, clients := r.serve("tcp", "127.0.0.1:0")
		port := address.(*net.TCPAddr).Port
		datagrams, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		fixture.Must(r, err)
		defer datagrams.Close()
		// A port that it has just given up is free, and a server of its own beside the host's opens no way to that.
		r.works(`py 's = socket.socket(); s.bind(("", 0)); p = s.getsockname()[1]; s.close(); s = socket.socket(); s.bind(("", p)); s.listen()
c = socket.create_connection(("localhost", p)); c.close(); assert s.accept()[0].recv(1) == b""
assert s.getsockopt(1, socket.SO_BINDTODEVICE, 16) == b"lo\0"' && ! py 'socket.socket().setsockopt(1, socket.SO_BINDTODEVICE, b"")'`)
		r.denied(fmt.Sprintf(`py 's = socket.create_server(("127.0.0.2", %d)); socket.create_connection(("127.0.0.1", %[1]d))'`, port), fmt.Sprint("connect ", address))
		r.run(fmt.Sprintf(`py 'socket.socket().sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", %d))'`, port))
		if clients.Load() != 0 {
			r.Error("the host's server was reached")
		}
		send := fmt.Sprintf(`py 'socket.socket(2, 2).sendto(b"%%s", ("127.0.0.1", %d))'`, datagrams.LocalAddr().(*net.UDPAddr).Port)
		r.denied(fmt.Sprintf(send, "inside"), fmt.Sprint("connect ", datagrams.LocalAddr()))
		r.Sh(r.command(fmt.Sprintf(send, "outside")).Args[2])
		got := make([]byte, 16)
		if n, _ := datagrams.Read(got); string(got[:n]) != "outside" {
			r.Errorf("the first datagram was %q", got[:n])
		}
	})
}

func TestASocketStaysOnTheLoopbackWithoutNamespaces(t *testing.T) {
	withoutNamespaces(t, func(r *rig) {
		// No interface has this number. The last line prints the one that the socket is tied to.
		const scoped = `py 's = socket.socket(socket.AF_INET6); s.setsockopt(1, socket.SO_BINDTODEVICE, b"lo") if not s.getsockopt(1, 62) else 0
try: s.bind(("fe80::1", 0, 0, 999999))
except OSError: print(s.getsockopt(1, 62))'`
		const join = `py 'socket.socket(2, 2).setsockopt(0, socket.IP_ADD_MEMBERSHIP, socket.inet_aton("239.1.2.3") + socket.inet_aton("127.0.0.1"))'`
		if got := r.Sh(r.command(join + " && " + scoped).Args[2]); strings.TrimSpace(got) != "999999" {
			r.Fatalf("unconfined: %q", got)
		}
		result := r.works("! " + join + " && " + scoped)
		r.expect(result.Stdout == "1\n", result, "the loopback's number")
		r.works(`py 's = socket.create_server(("::1", 0), family=socket.AF_INET6); socket.create_connection(s.getsockname()[:2])'`)

		// A unix socket and an address that turn into those while the call is judged.
		r.works(`py 'import sys, threading
c, six, unix = ctypes.CDLL(None), socket.socket(socket.AF_INET6), socket.socket(socket.AF_UNIX)
forms = [(six, b"\x0a\0" + bytes(6) + socket.inet_pton(10, "fe80::1") + (999999).to_bytes(4, "little")), (unix, b"\1\0a.txt".ljust(28, b"\0"))]
address, fd = ctypes.create_string_buffer(28), os.dup(unix.fileno())
def flip():
    while True:
        for s, form in forms: os.dup2(s.fileno(), fd); ctypes.memmove(address, form, 28)
sys.setswitchinterval(1e-6)
threading.Thread(target=flip, daemon=True).start()
for _ in range(2000): c.bind(fd, address, 28)
assert six.getsockopt(1, 62) == 1'`)
	})
}

func TestItsOwnServersWorkWithoutNamespaces(t *testing.T) {
	withoutNamespaces(t, func(r *rig) {
		const serve = `py 'import sys; os.umask(0o007); name = sys.argv[1].replace("@", "\0")
s = socket.socket(socket.AF_UNIX); s.bind(name); s.listen(); socket.socket(socket.AF_UNIX).connect(name)
assert name[0] == "\0" or os.stat(name).st_mode & 0o777 == 0o770; print(s.getsockname(), end="")' `
		long := strings.Repeat("s", 30)
		result := r.works(serve + "$PWD/" + long)
		r.expect(result.Stdout == r.Workspace+"/"+long, result, "the name that it was given")
		r.works(serve + "short && " + serve + long + "2 && " + serve + "@$PWD/" + long + " && ! " + serve + "missing/" + long + " && ! " + serve + long)
		r.denied(serve+"$OUT/"+long, "write $OUT/"+long)

		// The socket's maker has let go of it before its child listens.
		r.works(`py 's, (gone, going) = socket.socket(), os.pipe()
if os.fork(): s.close(); os.close(going); exit(os.wait()[1] != 0)
os.close(going); os.read(gone, 1); s.bind(("127.0.0.1", 0)); s.listen(); socket.create_connection(s.getsockname())'`)

		r.Write("$WS/.env", fixture.FakeKey)
		r.policy.Files.Hide = append(r.policy.Files.Hide, ".env")
		r.works(serve + "beside && " + serve + "$PWD/beside" + long)
	})
}

func TestAHiddenFileThatComesLaterIsClosedWithoutNamespaces(t *testing.T) {
	withoutNamespaces(t, func(r *rig) {
		r.policy.Files.Hide = append(r.policy.Files.Hide, "sub/key")
		for _, r.policy.Observe = range []cordon.Observe{cordon.ObserveAll, cordon.ObserveOff} {
			r.Sh("rm -rf sub begun go; mkdir sub; echo mine >sub/other; mkfifo go")
			wait := r.start("mkdir begun; cat go; cat sub/key; grep -r '' sub")
			r.awaitFile("begun")
			r.Sh("echo " + fixture.FakeKey + " >sub/key; echo >go")
			result := wait()
			r.expect(strings.Contains(result.Stdout, "mine") && !strings.Contains(result.Stdout, fixture.FakeKey), result, "only the other file")
		}
	})
}

func TestAHomeDirectoryInTheSharedTempIsNotShared(t *testing.T) {
	r := newRig(t)
	r.backend.noNamespaces, r.backend.maxABI = true, landlock.MinABI
	home := fixture.TempIn(t, "/tmp")
	r.Write(home+"/.ssh/id", fixture.FakeKey)
	t.Setenv("HOME", home)
	r.denied("echo x >"+home+"/f", "write "+home+"/f")
	r.denied("cat "+home+"/.ssh/id", "read "+home+"/.ssh/id")
	result := r.works(`f=$(mktemp) && cp /bin/true $f && chmod +x $f && $f && g=$(mktemp -p /tmp) && echo x >$g && grep x $g >&2 && rm $g && echo -n $TMPDIR`)
	if _, err := os.Stat(result.Stdout); err == nil || len(result.Changed) > 0 {
		t.Errorf("%s is left, or %q changed", result.Stdout, result.Changed)
	}
}
