package local

import (
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// aheadRig has a repository and a tool cache, and keeps a spare.
func aheadRig(t *testing.T) *rig {
	t.Helper()
	r := newRig(t)
	r.Repo().Sh("mkdir ~/.npm; echo first >~/.npm/f")
	t.Cleanup(KeepSpare())
	return r
}

// awaitAhead makes the runs after which a boundary is built ahead, and returns the name of its network.
func (r *rig) awaitAhead() string {
	r.Helper()
	r.works("true")
	r.works("true")
	pid, network := awaitSpare(r.T)
	fixture.Await(r, "the last mount", func() bool {
		mounts, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/mountinfo")
		return strings.Contains(string(mounts), " "+r.Workspace+"/.git/hooks ")
	})
	return network
}

func TestABoundaryBuiltAheadServesOneRun(t *testing.T) {
	r := aheadRig(t)
	network := r.awaitAhead()
	r.Sh("echo new >new.txt; echo second >~/.npm/g; mkdir sub")
	cmd := r.command(`readlink /proc/self/ns/net; test "$(cat ../new.txt)" = new && test "$(cat ~/.npm/g)" = second &&
		echo mine >~/.npm/h && touch /dev/shm/mark && test "$ADDED" = yes`)
	cmd.Dir, cmd.Env = "sub", append(cmd.Env, "ADDED=yes")
	result, err := r.try(cmd)
	fixture.Must(t, err)
	r.expect(result.ExitCode == 0 && result.Stdout == network, result, "a run in "+network)
	r.works("grep -q mine ~/.npm/h && test ! -e /dev/shm/mark")
	r.denied("cat ~/.ssh/id", "read $HOME/.ssh/id")
	r.denied("touch .git/hooks/x", "write $WS/.git/hooks/x")
	r.Sh("test ! -e ~/.npm/h")
}

func TestABoundaryBuiltAheadFollowsTheHost(t *testing.T) {
	for name, c := range map[string]struct{ change, holds string }{
		"a new secret":             {"mkdir ~/.aws; echo key >~/.aws/credentials", "! cat ~/.aws/credentials"},
		"a secret folder replaced": {"rm -r ~/.ssh; mkdir ~/.ssh; echo key >~/.ssh/id", "! cat ~/.ssh/id"},
		"a secret folder moved":    {"mv ~/.ssh ~/old; cp -r ~/old ~/.ssh", "! cat ~/.ssh/id && cat ~/old/id"},
		"a new protected name":     {"echo mine >.envrc", "! echo planted >.envrc"},
		"a config replaced twice":  {"git config a.b c; git config a.b d", "test $(git config a.b) = d && ! echo planted >>.git/config"},
		"the workspace replaced":   {"mv $WS ~/old; cp -r ~/old $WS", "touch here && ! touch ~/old/there && ! touch .git/hooks/x"},
		"two mounts swapped":       {"mv ~/.ssh ~/t; mv ~/.npm ~/.ssh; mv ~/t ~/.npm", "! cat ~/.ssh/f && cat ~/.npm/id"},
		"a cache replaced":         {"rm -r ~/.npm; mkdir ~/.npm; echo second >~/.npm/f", "grep -q second ~/.npm/f && touch ~/.npm/g"},
	} {
		t.Run(name, func(t *testing.T) {
			r := aheadRig(t)
			r.policy.Observe = "off" // so that the mounts alone must hold
			r.awaitAhead()
			r.Sh(c.change)
			r.works(c.holds)
		})
	}
}

func TestABoundaryBuiltAheadKeepsNoGrant(t *testing.T) {
	r := aheadRig(t)
	plain := r.policy
	r.policy.Files.Read = slices.Concat(plain.Files.Read, []string{"~/.ssh"})
	r.awaitAhead()
	r.works("cat ~/.ssh/id")
	r.awaitAhead()
	r.policy = plain
	result := r.denied("cat ~/.ssh/id", "read $HOME/.ssh/id")
	r.expect(result.Stdout == "", result, "no key")
}

func TestABoundaryBuiltAheadReachesASocketThatWasMadeAnew(t *testing.T) {
	r := aheadRig(t)
	r.policy.Network.Sockets = []string{r.Out + "/socket"}
	first, err := net.Listen("unix", r.Out+"/socket")
	fixture.Must(t, err)
	r.awaitAhead()
	fixture.Must(t, first.Close())
	second, err := net.Listen("unix", r.Out+"/socket")
	fixture.Must(t, err)
	defer second.Close()
	r.works(`py 'socket.socket(socket.AF_UNIX).connect(OUT + "/socket")'`)
}

func TestABoundaryBuiltAheadIsNoRunInTheWayOfCleaning(t *testing.T) {
	r := aheadRig(t)
	r.works("touch /tmp/old ~/.npm/old")
	r.awaitAhead()
	cleaned, err := statedir.Clean(r.State, r.Workspace)
	if err != nil || cleaned.Workspaces != 1 {
		t.Fatalf("got %+v, %v", cleaned, err)
	}
	r.works("test ! -e /tmp/old -a ! -e ~/.npm/old && touch /tmp/new ~/.npm/new")
	r.works("test -e /tmp/new -a -e ~/.npm/new")
}

func TestBoundariesBuiltAheadLeaveNothingBehind(t *testing.T) {
	r := newRig(t)
	r.Repo().Sh("mkdir ~/.npm")
	round := func() int {
		stop := KeepSpare()
		r.awaitAhead()
		r.Sh("git config a.b $RANDOM")
		r.awaitAhead()
		stop()
		open, _ := os.ReadDir("/proc/self/fd")
		return len(open)
	}
	if before, after := round(), round(); after > before {
		t.Errorf("descriptors went from %d to %d", before, after)
	}
	awaitNoProcess(t)
}

func TestABoundaryBuiltAheadSharesItsCachesWithAnotherProgram(t *testing.T) {
	r := aheadRig(t)
	r.works("echo mine | tee ~/.npm/f ~/.npm/gone")
	network := r.awaitAhead()
	r.elsewhere("echo theirs >~/.npm/f; rm ~/.npm/gone; test ! -e ~/.npm/later")
	r.Write("$HOME/.npm/later", "")
	result := r.works("readlink /proc/self/ns/net; test $(cat ~/.npm/f) = theirs && test ! -e ~/.npm/gone -a -e ~/.npm/later")
	r.expect(result.Stdout == network, result, "a run in "+network)
}

func TestABoundaryBuiltAheadHasEachMountInItsPlace(t *testing.T) {
	r := newRig(t)
	t.Cleanup(KeepSpare())
	host := fixture.TempIn(t, "/tmp")
	r.Repo().Sh("cd " + host + "; mkdir a b; echo a >a/f; echo b >b/f")
	r.policy.Files.Read = []string{host + "/a", host + "/b"}
	r.awaitAhead()
	r.elsewhere("cd " + host + "; mkdir a/kept b/kept; mv a c; mv b a; mv c b")
	r.works("cd " + host + "; grep -q a a/f && grep -q b b/f")
}
