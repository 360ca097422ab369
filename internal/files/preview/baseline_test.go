package preview

import (
	"os"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

func TestADirectoryThatChangedBeforeItWasListedIsNotTrusted(t *testing.T) {
	info, err := os.Stat(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	at := filetree.Location{Path: "sub"}
	for began, changed := range map[time.Time]bool{time.Now().Add(-time.Hour): true, time.Now().Add(time.Hour): false} {
		b := &baseline{began: began}
		h := b.historyOf(at, info, history{changed: true})
		if h.replaced != changed || b.mayHaveHad(at.Child("f"), h) != changed {
			t.Errorf("changed during the run: %v, got %+v", changed, h)
		}
	}
}
