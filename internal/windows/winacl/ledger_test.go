package winacl

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func newLedger(t *testing.T) (Ledger, *model) {
	t.Helper()
	disk := newModel("C:/ws", "C:/ws/.vscode", "C:/out")
	return Ledger{State: t.TempDir(), Disk: disk}, disk
}

func somePlan() Plan {
	run := Fresh()
	return Plan{Run: run, Entries: []Entry{{Path: "C:/ws", SID: SID{1}, Standing: true}, {Path: "C:/ws/.vscode", SID: run, Deny: true}, {Path: "C:/out", SID: run}}}
}

func once(t *testing.T, l Ledger, p Plan, wantLeft int) {
	t.Helper()
	release, err := l.Apply(p)
	fixture.Must(t, err)
	fixture.Must(t, release())
	if left, err := l.List(); len(left) != wantLeft || err != nil {
		t.Fatalf("left %v and %v", left, err)
	}
}

func TestOnlyStandingEntriesOutlastARunUntilTheyAreRemoved(t *testing.T) {
	l, disk := newLedger(t)
	once(t, l, somePlan(), 1)
	disk.writes = 0
	if once(t, l, somePlan(), 1); disk.writes != 4 {
		t.Errorf("%d writes: the standing entry was made again", disk.writes)
	}
	going := somePlan()
	release, err := l.Apply(going)
	fixture.Must(t, err)
	once(t, l, somePlan(), 3)
	if _, err := l.RemoveAll(); !errors.Is(err, ErrInUse) || !disk.grants([]SID{going.Run}, "C:/out", rightsData) {
		t.Errorf("a run lost its entries: %v", err)
	}
	fixture.Must(t, release())
	if removed, err := l.RemoveAll(); removed != 1 || err != nil || !disk.untouched() {
		t.Errorf("removed %d: %v", removed, err)
	}
}

func TestTheNextRunClearsUpAfterAKilledOneAndARemovedFolder(t *testing.T) {
	l, disk := newLedger(t)
	fixture.Must(t, l.inTurn(func(r *record) error { return l.apply(r, somePlan()) }))
	delete(disk.lists, "C:/ws")
	if once(t, l, Plan{Run: Fresh()}, 0); !disk.untouched() {
		t.Error("an entry is left")
	}
}

func TestAFailureIsAnErrorAndStaysOnRecord(t *testing.T) {
	l, disk := newLedger(t)
	disk.broken = "C:/out"
	if _, err := l.Apply(somePlan()); err == nil || !strings.Contains(err.Error(), "C:/out") {
		t.Fatalf("got %v", err)
	}
	if removed, err := l.RemoveAll(); removed != 1 || err == nil {
		t.Errorf("removed %d: %v", removed, err)
	}
	disk.broken = ""
	if removed, err := l.RemoveAll(); removed != 1 || err != nil || !disk.untouched() {
		t.Errorf("removed %d: %v", removed, err)
	}
}

func TestWhatWasNeverMadeIsNotOnRecord(t *testing.T) {
	l, disk := newLedger(t)
	disk.closed = "C:/ws"
	if _, err := l.Apply(somePlan()); !errors.Is(err, os.ErrPermission) {
		t.Fatalf("got %v", err)
	}
	if removed, err := l.RemoveAll(); removed != 0 || err != nil || disk.writes != 0 {
		t.Errorf("removed %d with %d writes: %v", removed, disk.writes, err)
	}
}

func TestARemovalThatWasCutShortIsMadeGood(t *testing.T) {
	l, disk := newLedger(t)
	once(t, l, somePlan(), 1)
	disk.broken = "C:/ws"
	if _, err := l.RemoveAll(); err == nil {
		t.Fatal("it was removed")
	}
	disk.broken, disk.writes = "", 0
	if once(t, l, somePlan(), 1); disk.writes != 5 {
		t.Errorf("%d writes: the next run did not pass the standing entry down", disk.writes)
	}
	disk.lists["C:/ws"], disk.writes = usual, 0 // gone from the top, and perhaps not from below
	if removed, err := l.RemoveAll(); removed != 1 || err != nil || disk.writes != 1 {
		t.Errorf("removed %d with %d writes: %v", removed, disk.writes, err)
	}
}

func TestAnUnknownRecordIsLeftAlone(t *testing.T) {
	for content, want := range map[string]string{`{"version":2,"entries":7}`: "newer", `{`: "damaged", `{"version":1,"entries":[{"sid":"S-1-1-0"}]}`: "damaged"} {
		l, disk := newLedger(t)
		once(t, l, Plan{Run: Fresh()}, 0)
		fixture.Must(t, os.WriteFile(l.file("entries.json"), []byte(content), 0o600))
		_, err := l.Apply(somePlan())
		if after, _ := os.ReadFile(l.file("entries.json")); err == nil || !strings.Contains(err.Error(), want) || string(after) != content || !disk.untouched() {
			t.Errorf("%s: got %v", content, err)
		}
	}
}
