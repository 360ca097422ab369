package worker

import (
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backendtest"
)

func TestConformanceOfTheChild(t *testing.T) {
	backendtest.Run(t, func(state string) cordon.Backend { return New(state, Options{}) })
}

func TestConformanceOverAUnixSocket(t *testing.T) {
	o, _ := serve(t, newServer(t), false)
	backendtest.Run(t, func(state string) cordon.Backend { return New(state, o) }, backendtest.HostFiles)
}

func TestConformanceOverTLS(t *testing.T) {
	o, _ := serve(t, newServer(t), true)
	backendtest.Run(t, func(state string) cordon.Backend { return New(state, o) }, backendtest.HostFiles)
}

func BenchmarkRun(b *testing.B) {
	for name, open := range map[string]func(testing.TB) *rig{"child": viaChild, "socket": func(tb testing.TB) *rig { return viaSocket(tb) }} { //nolint:thelper // no helper
		b.Run(name, func(b *testing.B) {
			r := open(b)
			cmd := cordon.Command{Args: []string{"/bin/true"}, Env: r.Env()}
			for r.run(cmd); b.Loop(); {
				r.run(cmd)
			}
		})
	}
}
