package trail

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/pg"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/pgtest"
)

var shared *pgtest.Server

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		play(role)
		return
	}
	var err error
	if shared, err = pgtest.Launch(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	defer shared.Close()
	m.Run()
}

// An engine is SQLite, or if it has a server, PostgreSQL with a schema for each state folder.
type engine struct {
	server *pgtest.Server
	urls   map[string]string
}

func engines() map[string]*engine {
	return map[string]*engine{"sqlite": {}, "postgres": {shared, map[string]string{}}}
}

// open returns a trail with connections of its own, as another process would have.
func (e *engine) open(t *testing.T, dir string, options Options) *Trail {
	t.Helper()
	if e.server != nil && e.urls[dir] == "" {
		e.urls[dir] = newSchema(t)
	}
	return closing(t, connect(e.urls[dir], dir, time.Minute, options))
}

// newSchema returns a URL. It is several times quicker to make than a database.
func newSchema(t *testing.T) string {
	t.Helper()
	name := "test_" + NewID()
	db, err := sql.Open("pgx", shared.URL)
	fixture.Must(t, err)
	_, err = db.ExecContext(t.Context(), "CREATE SCHEMA "+name)
	fixture.Must(t, errors.Join(err, db.Close()))
	return shared.URL + "&search_path=" + name
}

func connect(url, dir string, lease time.Duration, options Options) *Trail {
	if url == "" {
		return New(dir, options)
	}
	return NewOn(pg.New(url, lease), dir, options)
}

func closing(t *testing.T, s *Trail) *Trail {
	t.Helper()
	t.Cleanup(func() { fixture.Must(t, s.Close()) })
	return s
}

func begin(t *testing.T, s *Trail, id string, args ...string) *Recording {
	t.Helper()
	recording, err := s.Begin(t.Context(), id, Request{Args: args, Workspace: "/ws/" + id}, cordon.Policy{})
	fixture.Must(t, err)
	return recording
}

func accept(t *testing.T, s *Trail, id string) *Accepted {
	t.Helper()
	held, _, err := s.Accept(t.Context(), Acceptance{ID: id, Request: Request{Args: []string{"asked"}, By: "me"}})
	fixture.Must(t, err)
	return held
}

var exited = cordon.Result{Status: cordon.StatusExited}

func get(t *testing.T, s *Trail, id string) Run {
	t.Helper()
	run, err := s.Run(t.Context(), id)
	fixture.Must(t, err)
	return run
}

func found(ctx context.Context, s *Trail, f Filter) (ids []string, err error) {
	runs, err := s.Search(ctx, f)
	for _, run := range runs {
		ids = append(ids, run.ID)
	}
	return ids, err
}

func finds(t *testing.T, s *Trail, f Filter, want ...string) {
	t.Helper()
	if got, err := found(t.Context(), s, f); err != nil || !slices.Equal(got, want) {
		t.Errorf("%+v: got %q and %v, want %q", f, got, err, want)
	}
}

// comesToFind waits for what a lease decides.
func comesToFind(t *testing.T, s *Trail, status cordon.Status, want ...string) {
	t.Helper()
	eventually(t, fmt.Sprint(want, " to be ", status), func() bool {
		got, err := found(t.Context(), s, Filter{Status: status})
		return err == nil && slices.Equal(got, want)
	})
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

func hasEvents(t *testing.T, s *Trail, want int64) {
	t.Helper()
	if v := verify(t, s); !v.OK || v.Events != want {
		t.Errorf("got %+v, want %d events", v, want)
	}
}
