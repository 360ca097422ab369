package broker

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

func TestAMountPointIsToldFromOtherNames(t *testing.T) {
	for _, c := range []struct {
		dir, name string
		want      error
	}{
		{"/", "proc", unix.EBUSY},
		{"/", "proc/", unix.EBUSY},
		{"/proc", "version", nil},
		{"/proc", "self", nil},
		{"/proc", "missing", nil},
		{"/proc", "..", nil},
	} {
		dir, err := paths.OpenDir(c.dir)
		if err != nil {
			t.Fatal(err)
		}
		if got := checkUnmounted(dir, c.name); !errors.Is(got, c.want) {
			t.Errorf("%s in %s: got %v, want %v", c.name, c.dir, got, c.want)
		}
		_ = unix.Close(dir)
	}
}

func TestAnExchangeThatMayReachAnAgentsStateIsLeftToLandlock(t *testing.T) {
	pf := &performer{sandbox: &sandbox{tier: permissiveTier{}}}
	pf.agent = &agentCalls{Agent: Agent{SharedState: []string{"/home/a/agent/projects"}}}
	at := func(path string) *place {
		return &place{Path: path, Verdict: access.Verdict{Read: true, Write: true, Store: access.Host}}
	}
	for path, want := range map[string]bool{
		"/home/a/agent/projects/f": false,
		"/home/a/agent/Projects/f": false,
		"/home/a/agent":            false,
		"/home/a/other":            true,
	} {
		for _, m := range []move{{from: at(path), to: at("/work/link")}, {from: at("/work/link"), to: at(path)}} {
			if got := pf.mayMove(nil, m); got != want {
				t.Errorf("%s to %s: got %v", m.from.Path, m.to.Path, got)
			}
		}
	}
}

type permissiveTier struct{ tier }

func (permissiveTier) stopsMove(*request, move) bool { return false }
