package broker

import (
	"net/netip"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestNoAnswerCanDependOnTheRecord(t *testing.T) {
	for method := range reflect.TypeFor[Reporter]().Methods() {
		if method.Type.NumOut() > 0 {
			t.Errorf("Reporter.%s returns something", method.Name)
		}
	}
	deps, err := exec.Command("go", "list", "-deps", ".").Output()
	fixture.Must(t, err)
	if strings.Contains(string(deps), "/linux/observer\n") {
		t.Error("the broker depends on the observer")
	}
}

func TestAnAddressIsOfOneKindAtMost(t *testing.T) {
	family := rapid.SampledFrom([]byte{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK})
	property.Check(t, func(t *rapid.T) {
		rest := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 0, 0, 1, 'a', 0xff}), 28, 28).Draw(t, "bytes")
		whole := append(address{family.Draw(t, "family"), 0}, rest...)
		for size := range whole {
			a := whole[:size]
			peer, internet := a.internet()
			if internet && (a.unixName() != "" || peer.Addr().Is4In6()) || strings.Contains(a.unixPath(), "\x00") {
				t.Fatalf("%v is %v and %q", a, peer, a.unixName())
			}
		}
	})
}

func TestAnyAddressIsJudgedAndConnectedAsTheLoopback(t *testing.T) {
	mapped := append(address{unix.AF_INET6, 0, 0, 80}, make([]byte, 20)...)
	mapped[18], mapped[19] = 0xff, 0xff
	for _, c := range []struct {
		any  address
		want string
	}{
		{address{unix.AF_INET, 0, 0, 80, 0, 0, 0, 0}, "127.0.0.1:80"},
		{append(address{unix.AF_INET6, 0, 0, 80}, make([]byte, 20)...), "[::1]:80"},
		{mapped, "127.0.0.1:80"},
	} {
		peer, _ := c.any.internet()
		if peer != netip.MustParseAddrPort(c.want) {
			t.Errorf("%v is judged as %v", c.any, peer)
		}
		if exact := c.any.at(peer.Addr()); exact[len(exact)-1] != 1 {
			t.Errorf("%s is connected as %v", c.want, exact)
		}
	}
}

func TestWhichSocketsARunWithoutNamespacesGets(t *testing.T) {
	for args, want := range map[[3]int]bool{
		{unix.AF_UNIX, unix.SOCK_SEQPACKET, 0}:                   true,
		{unix.AF_INET, unix.SOCK_STREAM | unix.SOCK_NONBLOCK, 0}: true,
		{unix.AF_INET6, unix.SOCK_DGRAM, unix.IPPROTO_UDP}:       true,
		{unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP}:     false,
		{unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_ICMP}:       false,
		{unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_TCP}:          false,
	} {
		if got := supportsSocket(args[0], args[1], args[2]); got != want {
			t.Errorf("%v: got %v", args, got)
		}
	}
}

func TestWhatAnOpenCanPlant(t *testing.T) {
	for flags, want := range map[uint64]guard.Effect{
		unix.O_RDONLY:                   0,
		unix.O_TMPFILE | unix.O_RDWR:    0,
		unix.O_RDONLY | unix.O_TRUNC:    guard.OpensFile,
		unix.O_RDONLY | unix.O_CREAT:    guard.MakesFile,
		unix.O_DIRECTORY | unix.O_CREAT: guard.MakesFile,
		unix.O_WRONLY | unix.O_CREAT:    guard.MakesFile | guard.OpensFile,
	} {
		if got := effectOfOpen(flags); got != want {
			t.Errorf("%#o: got %b, want %b", flags, got, want)
		}
	}
}

func TestWhichEditsMayMoveARef(t *testing.T) {
	for path, want := range map[string]bool{
		"/w":                   true,
		"/w/.git":              true,
		"/w/.GIT/Refs/heads/a": true,
		"/w/.git/index":        false,
		"/w/refs/heads/a":      false,
	} {
		if got := mayMoveRef(edit{place: &place{Path: path}, change: guard.Replace}, "/w/.git"); got != want {
			t.Errorf("%s: got %v", path, got)
		}
	}
	linked := &place{Path: "/w/a", Stat: unix.Stat_t{Mode: unix.S_IFREG, Nlink: 2}}
	if !mayMoveRef(edit{place: linked, change: guard.Modify}, "/w/.git") {
		t.Error("a file's other name may be a ref")
	}
}

func TestGitsSubcommandComesAfterItsOptions(t *testing.T) {
	for line, want := range map[string]string{
		"apply x":                          "apply",
		"-C rm -c a=b --no-pager checkout": "checkout",
		"--version":                        "",
		"-C":                               "",
		"":                                 "",
	} {
		if got := gitSubcommand(strings.Fields(line)); got != want {
			t.Errorf("git %s: got %q", line, got)
		}
	}
}

func TestWhichNamesLookTemporary(t *testing.T) {
	for name, want := range map[string][2]bool{ // if others may read it, and if it is private
		"notes.txt":     {false, false},
		"tmp":           {false, false},
		"sedA8xQ2z":     {false, true},
		"tmpabcdefgh":   {false, true},
		"a.x7Kq92b.tmp": {true, true},
	} {
		if got := [2]bool{looksTemporary(name, true, false), looksTemporary(name, true, true)}; got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestARefusalCoversWhatLiesBelowAndAGrantOnlyItself(t *testing.T) {
	dir, file := cordon.Grant{Write: []string{"/a"}}, cordon.Grant{Write: []string{"/a/b"}}
	none := cordon.Grant{}
	if !met(file, dir, none) || !met(dir, none, dir) {
		t.Error("it would be asked for again")
	}
	if met(file, none, dir) || met(dir, file, none) || met(cordon.Grant{Read: dir.Write}, dir, dir) {
		t.Error("it would not be asked for")
	}
}

func TestALandlockRuleStaysWithItsInode(t *testing.T) {
	home := fixture.New(t)
	home.Sh("mkdir kept replaced other")
	w := home.Workspace
	rules := tie([]string{w + "/kept", w + "/replaced"})
	home.Sh("mv replaced moved; mkdir replaced")
	for dir, want := range map[string][2]bool{
		"kept":     {true, true},
		"replaced": {false, false},
		"moved":    {false, true},
		"other":    {false, false},
	} {
		path := w + "/" + dir + "/file"
		if got := [2]bool{rules.reach(path), rules.reachByInode(path)}; got != want {
			t.Errorf("%s: got %v", dir, got)
		}
	}
}

func TestARenameToAnotherFileSystemKeepsModesAndSymlinks(t *testing.T) {
	home := fixture.New(t)
	home.Sh(`mkdir -p tree/closed; echo a >tree/closed/a; ln -s closed/a tree/link
		chmod 750 tree/closed/a; chmod 500 tree/closed; mkdir stuck; echo a >stuck/a; mkfifo stuck/pipe`)
	other := fixture.TempIn(t, "/dev/shm")
	home.Sh("test $(stat -c %d .) != $(stat -c %d " + other + ")")
	from, err := paths.OpenDir(home.Workspace)
	fixture.Must(t, err)
	defer unix.Close(from)
	to, err := paths.OpenDir(other)
	fixture.Must(t, err)
	defer unix.Close(to)

	fixture.Must(t, renameOrCopy(from, "tree", to, "new", 0))
	home.Sh("test ! -e tree; cd " + other + `/new; test -L link; grep -x a link
		test "$(stat -c %a closed closed/a | xargs)" = "500 750"`)
	if renameOrCopy(from, "stuck", to, "stuck", 0) == nil {
		t.Error("a named pipe was copied")
	}
	home.Sh("grep -x a stuck/a; test -p stuck/pipe; test $(ls -A " + other + ") = new")
}
