package filelock

import (
	"os"
	"path/filepath"
	"testing"
)

func TestLocksExcludeConvertAndEnd(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	open := func() *os.File {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = file.Close() })
		return file
	}
	first, second := open(), open()
	if Held(path) || !Try(first) || !Held(path) || Try(second) {
		t.Fatal("an exclusive lock does not exclude")
	}
	if _, err := second.WriteString("x"); err != nil {
		t.Fatalf("the lock bars writing: %v", err)
	}
	if Share(first) != nil || Held(path) || Share(second) != nil || Try(second) {
		t.Fatal("the lock did not become a shared one")
	}
	if first.Close() != nil || Wait(second) != nil {
		t.Fatal("the lock outlasts its file")
	}
	Remove(second)
	if _, err := os.Stat(path); err == nil || Held(path) {
		t.Fatal("the file is still there")
	}
}
