package access

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/policy/hosts"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestAnIntersectionAllowsNoMoreThanThePresentPolicy(t *testing.T) {
	home := fixture.New(t)
	targets := []string{"a.test:443", "b.a.test:80", "localhost:80", "10.0.0.1:22", "pypi.org:443"}
	someHosts := rapid.SliceOfN(rapid.SampledFrom(append([]string{"*.test", "10.0.0.0/8", "0.0.0.0/0", "@pypi", "@internet"}, targets...)), 0, 3)
	property.Check(t, func(t *rapid.T) {
		draw := func() cordon.Policy {
			p, _ := somePolicy(t, home)
			p.Network.Hosts, p.Network.Sockets = someHosts.Draw(t, "hosts"), rapid.SliceOfN(somePath(home), 0, 1).Draw(t, "sockets")
			return p
		}
		foreign, now := draw(), draw()
		foreign.Files.Seal, foreign.Network.Resolve, foreign.Env = nil, []string{"a.test=127.0.0.1"}, []string{"A_TOKEN"}
		p, _ := Intersect(foreign, now)
		if _, withheld := Intersect(now, now); withheld != nil || p.Network.Resolve != nil || !slices.Equal(p.Env, now.Env) {
			t.Fatalf("withheld from itself %q, pins %q, variables %q", withheld, p.Network.Resolve, p.Env)
		}
		present, _ := Compile(now, nil)
		got, _ := Compile(p, nil)
		if present == nil || got == nil {
			return
		}
		for _, node := range slices.Concat(present.Nodes, got.Nodes) {
			before, after := present.At(node.Path), got.At(node.Path)
			if after.ShowsHost() && !before.ShowsHost() || after.WritesHost() && !before.WritesHost() {
				t.Fatalf("%s: %+v, then %+v", node.Path, before, after)
			}
		}
		for _, path := range got.Sockets {
			if !present.SocketAllowed(path) {
				t.Fatalf("the socket %s was opened", path)
			}
		}
		for _, text := range targets {
			if to, _ := hosts.ParseTarget(text); got.Hosts.Allows(to) && !present.Hosts.Allows(to) {
				t.Fatalf("%s was opened", to)
			}
		}
	})
}

func TestAnIntersectionNamesWhatItWithholds(t *testing.T) {
	now := cordon.Policy{Workspace: "/ws", Files: cordon.Files{Write: []string{"/a", "/b"}}, Limits: cordon.Limits{Timeout: time.Minute, MaxProcs: 9}}
	foreign := cordon.Policy{
		Mode: cordon.ModeWorkspaceWrite, Files: cordon.Files{Write: []string{"/a/x", "/a/../c"}},
		Network: cordon.Network{Hosts: []string{"a.test"}}, Limits: cordon.Limits{MaxProcs: 99, MaxTotalOutput: 5},
	}
	p, withheld := Intersect(foreign, now)
	if !slices.Equal(withheld, []string{"write /a/../c", "connect a.test", "mode workspace-write"}) || !slices.Equal(p.Files.Write, []string{"/a"}) ||
		p.Limits.Timeout != time.Minute || p.Limits.MaxProcs != 9 || p.Limits.MaxTotalOutput != 5 {
		t.Errorf("got %s, withheld %q", fixture.JSON(p), withheld)
	}
}

func TestTightenTakesBackOnlyWhatHasBeenClosedSince(t *testing.T) {
	home := fixture.New(t)
	home.Sh("ln -s $OUT ~/link")
	earlier := cordon.Policy{Workspace: home.Workspace, Files: cordon.Files{
		Hide: []string{"~/.ssh"}, Read: []string{"~/.ssh/id", "~/link/x", "a.cfg"}, Write: []string{"a.cfg/x", "b"},
	}}
	now := cordon.Policy{
		Files:   cordon.Files{Hide: []string{"~/.ssh", "~/out"}, Protect: []string{"*.cfg"}, Seal: []string{"~/state"}},
		Ceiling: cordon.Grant{Read: []string{"/usr"}},
	}
	before, want := fixture.JSON(earlier), now
	want.Workspace, want.Files.Read, want.Files.Write = home.Workspace, []string{"~/.ssh/id", "a.cfg"}, []string{"b"}
	got, lost := Tighten(earlier, now)
	if !reflect.DeepEqual(got, want) || !slices.Equal(lost, []string{"~/link/x", "a.cfg/x"}) || fixture.JSON(earlier) != before {
		t.Errorf("got %s, lost %q", fixture.JSON(got), lost)
	}
}

func TestAMovedPolicyKeepsItsPlacesAndProtectsBoth(t *testing.T) {
	p := cordon.Policy{Workspace: "/w[1]", Files: cordon.Files{Write: []string{"../out", "~/x", "/y"}, Hide: []string{"*.key"}, Protect: []string{".envrc"}}}
	want := cordon.Policy{Workspace: "/new", Files: cordon.Files{
		Write: []string{"/out", "~/x", "/y"}, Hide: []string{`/w\[1]/*.key`}, Protect: []string{".envrc", `/w\[1]/.envrc`},
		MovedFrom: "/w[1]",
	}}
	if got := Move(p, "/new"); !reflect.DeepEqual(got, want) || p.Files.Write[0] != "../out" {
		t.Errorf("got %s", fixture.JSON(got))
	}
}

func TestImposingTakesBackWhatAddingLeavesOpen(t *testing.T) {
	p := cordon.Policy{
		Workspace:        "/ws",
		Mode:             cordon.ModeWorkspaceWrite,
		Files:            cordon.Files{Read: []string{"/a/r", "/b/r"}, Write: []string{"/a/w", "/b/w", "/c"}},
		Network:          cordon.Network{Sockets: []string{"/a/s"}},
		Ceiling:          cordon.Grant{Read: []string{"/"}},
		AcceptUnconfined: []string{"reads"},
	}
	restrictions := Restrictions{ReadOnly: true, Hide: []string{"/a"}, Protect: []string{"/b"}}
	want := p
	want.Mode, want.Files.Hide, want.Files.Protect = cordon.ModeReadOnly, []string{"/a"}, []string{"/b"}
	if got := restrictions.AddTo(p); !reflect.DeepEqual(got, want) {
		t.Errorf("added: %s", fixture.JSON(got))
	}
	want.Files.Read, want.Files.Write, want.Network.Sockets = []string{"/b/r"}, []string{"/c"}, []string{}
	got, lost := restrictions.Impose(p)
	if !reflect.DeepEqual(got, want) || !slices.Equal(lost, []string{"/a/r", "/a/w", "/a/s", "/b/w"}) {
		t.Errorf("imposed: %s, lost %q", fixture.JSON(got), lost)
	}
}
