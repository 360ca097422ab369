package trail

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func shell(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir = dir
	fixture.Exec(t, cmd)
}

func TestARunOutlivesItsStateDirectory(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		script   string
		replaced bool
		runs     []string
	}{
		{"true", false, []string{"going", "old"}},
		{"rm state/cordon.db-*", false, []string{"going", "old"}},
		{"cp -a state copy; rm -r state; mv copy state", false, []string{"going", "old"}},
		{"rm -r state", true, []string{"going"}},
		{"rm -r state/*", true, []string{"going"}},
		{"rm state/cordon.db", true, []string{"going"}},
		{"mv state moved", true, []string{"going"}},
		{"rm -r state; mv backup state", true, []string{"going", "old"}},
	} {
		t.Run(c.script, func(t *testing.T) {
			top := t.TempDir()
			s := closing(t, New(top+"/state", Options{}))
			fixture.Must(t, begin(t, s, "old").Finish(t.Context(), exited, nil, nil))
			shell(t, top, "cp -a state backup")
			going := begin(t, s, "going", "make")
			shell(t, top, c.script)
			offer := &Offer{Payload: []byte("again"), Expires: time.Now().Add(time.Hour)}
			fixture.Must(t, going.Finish(t.Context(), cordon.Result{Status: cordon.StatusExited, Stdout: "out"}, nil, offer))
			fixture.Must(t, s.Close())

			finds(t, s, Filter{}, c.runs...)
			run := get(t, s, "going")
			if run.Stdout != "out" || run.Args[0] != "make" || run.Policy == nil || !run.Intact || !verify(t, s).OK {
				t.Errorf("got %s", fixture.JSON(run))
			}
			if run.TrailReplaced != c.replaced || going.Replaced() != c.replaced {
				t.Errorf("replaced: %v on record, %v to the caller", run.TrailReplaced, going.Replaced())
			}
			_, err := s.Offer(t.Context(), "going")
			fixture.Must(t, err)
		})
	}
}

func TestTheNewTrailKeepsWhatOthersPutInIt(t *testing.T) {
	t.Parallel()
	for _, script := range []string{"rm -r state", "rm state/cordon.db"} {
		top := t.TempDir()
		first, second := closing(t, New(top+"/state", Options{})), closing(t, New(top+"/state", Options{}))
		failing := begin(t, first, "failing")
		shell(t, top, script)
		fixture.Must(t, begin(t, second, "later").Finish(t.Context(), exited, nil, nil))
		fixture.Must(t, errors.Join(failing.Fail(t.Context(), errors.New("broke")), first.Close(), second.Close()))
		finds(t, second, Filter{Status: StatusFailed}, "failing")
		hasEvents(t, second, 4)
	}
}

func TestARequestCanStillBeAnsweredInANewTrail(t *testing.T) {
	t.Parallel()
	top := t.TempDir()
	asking, answering := closing(t, New(top+"/state", Options{})), closing(t, New(top+"/state", Options{}))
	waiting, err := asking.Wait(t.Context(), "request", Offer{Payload: []byte("may I"), Expires: time.Now().Add(time.Hour)})
	fixture.Must(t, err)
	defer waiting.Close(t.Context())
	shell(t, top, "rm -r state")
	_, err = waiting.Answer(t.Context())
	fixture.Must(t, err)
	if requests, err := answering.Requests(t.Context()); len(requests) != 1 {
		t.Fatalf("got %q and %v", requests, err)
	}
	fixture.Must(t, answering.Decide(t.Context(), "run", Approval{Request: "request", Approved: true}, nil))
	if answer, err := waiting.Answer(t.Context()); answer == nil || !answer.Approved {
		t.Errorf("got %v and %v", answer, err)
	}
}

func TestEachFaultHasItsOwnHint(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{
		"echo this is no database at all >cordon.db":                       "corrupt",
		"truncate -s 9000 cordon.db":                                       "corrupt",
		"yes | head -c 4096 | dd of=cordon.db bs=4096 seek=5 conv=notrunc": "corrupt",
		`printf '\0\0\0\77' | dd of=cordon.db bs=1 seek=60 conv=notrunc`:   "newer Cordon",
	} {
		s := closing(t, New(t.TempDir(), Options{}))
		record(t, s, "out", nil)
		fixture.Must(t, errors.Join(s.Check(t.Context()), s.Close()))
		shell(t, s.Dir(), script)
		err := s.Check(t.Context())
		if hint := s.Hint(err); err == nil || !strings.Contains(hint, want) || strings.Contains(hint, "space") {
			t.Errorf("%s: got %v, with the hint %q", script, err, hint)
		}
	}
	if hint := New("/state", Options{}).Hint(&os.PathError{Err: syscall.EDQUOT}); !strings.Contains(hint, "is full") {
		t.Error(hint)
	}
}

func TestTheOldestEventsMakeWayButNoRecentOne(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			dir, later := t.TempDir(), time.Now().Add(minRetention+time.Hour)
			s := e.open(t, dir, Options{MaxSize: 100_000})
			for range 20 {
				fixture.Must(t, begin(t, s, NewID(), strings.Repeat("x", 10_000)).Finish(t.Context(), exited, nil, nil))
			}
			fixture.Must(t, s.trim(t.Context(), time.Now()))
			fixture.Must(t, e.open(t, dir, Options{}).trim(t.Context(), later))
			fixture.Must(t, e.open(t, dir, Options{}).trim(t.Context(), later))
			hasEvents(t, s, 40)
			fixture.Must(t, s.trim(t.Context(), later))
			if runs, err := s.Runs(t.Context(), 0); len(runs) < 6 || len(runs) > 8 || !verify(t, s).OK {
				t.Errorf("%d runs are left: %v", len(runs), err)
			}
		})
	}
}

func TestARunsEndTrimsTheTrail(t *testing.T) {
	t.Parallel()
	s := closing(t, New(t.TempDir(), Options{MaxSize: 100_000}))
	fixture.Must(t, s.write(t.Context(), func(tx *txn) (err error) {
		for seq := int64(0); err == nil && !dueForTrim(seq+2); {
			seq, err = s.appendAt(tx, time.Now().Add(-2*minRetention), kindSandbox, "", struct{}{})
		}
		return err
	}))
	id := record(t, s, "out", nil)
	if v := verify(t, s); !v.OK || v.Events > 250 || get(t, s, id).Stdout != "out" {
		t.Errorf("got %+v", v)
	}
}
