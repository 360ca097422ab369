package filetree

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestAnEntryKeepsItsFormBetweenWorkers(t *testing.T) {
	entries := []Entry{
		{Path: "f", Kind: File, Mode: 0o644, Size: 1, Sum: "s", Staged: "x", Modified: 1, Owner: Owner{Known: true}},
		{Path: "removed"},
	}
	const want = `[{"path":"f","kind":"file","mode":420,"size":1,"sum":"s"},{"path":"removed","kind":""}]`
	if got, err := json.Marshal(entries); err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestNoWorkerChoosesAnOwnerOrATime(t *testing.T) {
	var got Entry
	const sent = `{"path":"d","kind":"folder","owner":{"UID":1,"Known":true},"modified":1,"staged":"x"}`
	fixture.Must(t, json.Unmarshal([]byte(sent), &got))
	if got != (Entry{Path: "d", Kind: Dir}) || Check([]Entry{got}) != nil {
		t.Errorf("got %+v", got)
	}
	got.Owner.Known = true
	if Check([]Entry{got}) == nil {
		t.Error("an entry with an owner was taken")
	}
}

func TestChangesOfFormatOneAreWrittenAsTheyWereRead(t *testing.T) {
	const want = `[{"path":".","before":{"kind":"folder","mode":493},"after":{"kind":"folder","mode":448},"stale":true},` +
		`{"path":"a\u0000ff","after":{"kind":"link","sum":"b","modified":7,"owner":[0,0]}},` +
		`{"top":1,"path":"index","before":{"kind":"file","mode":420,"size":2,"sum":"s","staged":"x"},"after":{"owner":[1,2]}}]`
	j := &Journal{Dir: t.TempDir(), State: Open}
	name := filepath.Join(j.Dir, changesFile)
	fixture.Must(t, os.WriteFile(name, []byte(want), 0o600))
	fixture.Must(t, j.loadChanges())
	if at := j.Changes[1].At(); at.Path != "a\xff" || j.Changes[1].Before.Path != at.Path {
		t.Errorf("got %+v", j.Changes[1])
	}
	fixture.Must(t, j.Save())
	if got, err := os.ReadFile(name); err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}
