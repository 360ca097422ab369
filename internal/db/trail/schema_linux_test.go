package trail

import (
	"database/sql"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// released returns a trail with the database of the first release, changed by more statements.
func released(t *testing.T, more string) *Trail {
	t.Helper()
	s := new(engine).open(t, t.TempDir(), Options{})
	dump, err := os.ReadFile("testdata/version3.sql")
	fixture.Must(t, err)
	db, err := sql.Open("sqlite", s.db.file())
	fixture.Must(t, err)
	_, err = db.ExecContext(t.Context(), string(dump)+more)
	fixture.Must(t, errors.Join(err, db.Close(), os.WriteFile(s.dir+"/offers.key", make([]byte, 32), 0o600)))
	return s
}

func TestANewDatabaseHasTheTablesOfAReleasedOne(t *testing.T) {
	schemaOf := func(s *Trail) (rows []string) {
		fixture.Must(t, s.read(t.Context(), func(tx *txn) (err error) {
			rows, err = tx.strings(`SELECT name || ' ' || coalesce(sql, '') FROM sqlite_master
				UNION SELECT 'format ' || user_version FROM pragma_user_version ORDER BY 1`)
			return err
		}))
		return rows
	}
	got, want := schemaOf(new(engine).open(t, t.TempDir(), Options{})), schemaOf(released(t, ""))
	if !slices.Equal(got, want) || len(want) < 30 {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFormatFromBeforeTheReleaseIsRefusedAndLeftAlone(t *testing.T) {
	for _, format := range []string{"1", "2"} {
		s := released(t, "PRAGMA user_version = "+format)
		before, err := os.ReadFile(s.db.file())
		fixture.Must(t, err)
		_, refusal := s.Begin(t.Context(), "new", Request{}, cordon.Policy{})
		if !errors.Is(refusal, errOlder) || !strings.Contains(refusal.Error(), "it has format "+format) {
			t.Fatalf("format %s gave %v", format, refusal)
		}
		if hint := s.Hint(refusal); !strings.Contains(hint, "mv "+s.db.file()) {
			t.Errorf("the hint is %s", hint)
		}
		if after, err := os.ReadFile(s.db.file()); err != nil || !slices.Equal(after, before) {
			t.Errorf("format %s was changed: %v", format, err)
		}
	}
}

func TestADatabaseOfTheReleaseOpensWhole(t *testing.T) {
	s, ctx := released(t, ""), t.Context()

	finds(t, s, Filter{}, "killed", "refused", "failed", "denied", "good")
	finds(t, s, Filter{Text: "echo KEPT", Workspace: "/ws", Status: cordon.StatusExited}, "good")
	finds(t, s, Filter{Restricted: true}, "denied")
	for status, id := range map[cordon.Status]string{StatusInterrupted: "killed", StatusRefused: "refused", StatusFailed: "failed"} {
		finds(t, s, Filter{Status: status}, id)
	}
	other := s.ForTenant("other", t.TempDir())
	run, runErr := s.Run(ctx, "good")
	theirs, theirErr := other.Run(ctx, "theirs")
	offer, offerErr := s.Offer(ctx, "denied")
	trusted, trustErr := s.Trusted(ctx, "/ws/cordon.toml", []byte("pinned"))
	fixture.Must(t, errors.Join(runErr, theirErr, offerErr, trustErr))
	if run.Stdout != "kept" || run.Policy == nil || !run.Intact || theirs.Stdout != "theirs" || string(offer.Payload) != "terms" || !trusted || !verify(t, other).OK {
		t.Errorf("got %+v, %+v, %+v and %v", run, theirs, offer, trusted)
	}
	holdsGrants(t, s, "pdf", "1 stands")

	// Old and new denials are counted as one.
	denial := cordon.Denial{Op: "read", Target: "/a<é>", Rule: "hidden"}
	recording, err := s.Begin(ctx, "new", Request{}, cordon.Policy{})
	fixture.Must(t, err)
	fixture.Must(t, recording.Finish(ctx, cordon.Result{Status: cordon.StatusExited, Stdout: "new", Restricted: true, Denials: []cordon.Denial{denial}}, nil, nil))
	stats, err := s.Stats(ctx, run.Time, 100*365*24*time.Hour)
	if err != nil || stats.Buckets[0] != (Bucket{run.Time, 6, 4, 2}) || !slices.Equal(stats.Denials, []DenialCount{{denial.Op, denial.Target, denial.Rule, 2}}) {
		t.Errorf("got %+v and %v", stats, err)
	}
}

func TestMigrations(t *testing.T) {
	s := new(engine).open(t, t.TempDir()+"/odd ?#% name", Options{})
	id := record(t, s, "kept", nil)
	next := slices.Concat(migrations, []string{"CREATE TABLE later (a)"})
	if err := migrate(t.Context(), s.db.pool, slices.Concat(next, []string{"not SQL"})); err == nil {
		t.Fatal("a broken step passed")
	}
	// So the broken upgrade left nothing behind.
	fixture.Must(t, migrate(t.Context(), s.db.pool, next))
	if run, err := s.Run(t.Context(), id); run.Stdout != "kept" {
		t.Fatal(err)
	}
	fixture.Must(t, s.Close())
	if _, err := s.Runs(t.Context(), 0); err == nil || !strings.Contains(err.Error(), "upgrade Cordon") {
		t.Errorf("a newer format gave %v", err)
	}
	if info, err := os.Stat(s.db.file()); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the database is open to others: %v", err)
	}
}
