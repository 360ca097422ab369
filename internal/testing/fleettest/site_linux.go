package fleettest

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/natstest"
	"github.com/cordon-run/cordon/internal/testing/pgtest"
)

// A Site is one installation. All that it starts ends with the test.
type Site struct {
	// Postgres and NATS are nil unless it is a fleet.
	Postgres *pgtest.Server
	NATS     *natstest.Server

	tb       testing.TB
	dir, bin string
	nats     string
	started  []*Process
}

// Alone returns a site whose server has SQLite and the local backend.
func Alone(tb testing.TB) *Site {
	tb.Helper()
	s := &Site{tb: tb, dir: fixture.Temp(tb)}
	s.bin = filepath.Join(s.dir, "bin")
	s.install()
	return s
}

// Fleet returns a site with PostgreSQL and NATS, and no server or worker yet.
func Fleet(tb testing.TB) *Site {
	tb.Helper()
	s, password := Alone(tb), rand.Text()
	s.Postgres = pgtest.Start(tb)
	s.NATS = natstest.Start(tb, func(o *server.Options) { o.Username, o.Password = "cordon", password })
	s.nats = strings.Replace(s.NATS.URL, "//", "//cordon:"+password+"@", 1)
	return s
}

// install builds the binaries. A test that has been copied away from the source, as by
// scripts/unprivileged, takes those on PATH. Either way they are the site's own, which marks its processes.
func (s *Site) install() {
	s.tb.Helper()
	cmd := exec.Command("go", "build", "-o", s.bin+"/", "github.com/cordon-run/cordon/cmd/...")
	if sources, _ := filepath.Glob("*.go"); len(sources) == 0 {
		cmd = exec.Command("sh", "-ec", `mkdir "$0"; cp "$(command -v cordon)" "$(command -v cordon-full)" "$0"`, s.bin)
	}
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		s.tb.Fatalf("this needs Cordon's source, or else its two binaries on PATH: %v\n%s", err, out)
	}
}

// command has a home folder of its own, and is given no more than its role needs.
func (s *Site) command(name string, args ...string) *exec.Cmd {
	home := filepath.Join(s.dir, name)
	fixture.Must(s.tb, os.MkdirAll(home, 0o700))
	cmd := exec.Command(filepath.Join(s.bin, "cordon"), args...)
	cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "PATH=/usr/bin:/bin", "CORDON_NATS=" + s.nats}
	if args[0] != "worker" {
		cmd.Env = append(cmd.Env, "CORDON_HOME="+filepath.Join(s.dir, "shared"))
		if s.Postgres != nil {
			cmd.Env = append(cmd.Env, "CORDON_DATABASE="+s.Postgres.URL)
		}
	}
	return cmd
}

// Token makes one, as an operator does.
func (s *Site) Token(tenant, role string) string {
	s.tb.Helper()
	cmd := s.command("operator", "token", "create", "--tenant", tenant, "--role", role)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	fixture.Must(s.tb, err)
	return strings.TrimSpace(string(out))
}

// Server starts one on a free port.
func (s *Site) Server(flags ...string) *Process {
	s.tb.Helper()
	return s.start(fmt.Sprint("server-", len(s.started)), append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...))
}

// Worker starts one, with a state folder of its own.
func (s *Site) Worker(flags ...string) *Process {
	s.tb.Helper()
	return s.start(fmt.Sprint("worker-", len(s.started)), append([]string{"worker"}, flags...))
}
