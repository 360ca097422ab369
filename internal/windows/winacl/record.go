package winacl

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cordon-run/cordon/internal/base/filelock"
)

const version = 1

// A record lists every entry that may be on a file: one is noted before it is made.
type record struct {
	Version int     `json:"version"`
	Entries []noted `json:"entries"`
}

type noted struct {
	Entry
	// Whole says that a standing entry has reached all below its path.
	Whole bool `json:"whole,omitempty"`
}

func (l Ledger) file(name string) string { return filepath.Join(l.State, "acl", name) }

func (l Ledger) open(name string) (*os.File, error) {
	if err := os.MkdirAll(l.file(""), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(l.file(name), os.O_RDWR|os.O_CREATE, 0o600)
}

// inTurn keeps other runs from the record and from the access lists, which are read and written whole.
func (l Ledger) inTurn(change func(*record) error) error {
	lock, err := l.open("lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := filelock.Wait(lock); err != nil {
		return err
	}
	r, err := l.load()
	if err != nil {
		return err
	}
	return errors.Join(change(r), l.save(r))
}

func (l Ledger) load() (*record, error) {
	path, r := l.file("entries.json"), &record{}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &record{Version: version}, nil
	} else if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, r)
	if r.Version > version {
		return nil, fmt.Errorf("%s is from a newer Cordon", path)
	} else if err != nil || r.Version != version {
		return nil, errors.Join(fmt.Errorf("%s is damaged", path), err)
	}
	return r, nil
}

func (l Ledger) save(r *record) error {
	file, err := os.Create(l.file("entries.new"))
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(r), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), l.file("entries.json"))
}
