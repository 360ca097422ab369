// Package provenance keeps track of the commits that confined runs have made, so that
// git may check out protected files from all the others.
//
// A run that is about to move a ref first notes where all refs are. When it ends, each
// commit that is reachable only from where they are then goes in the repository's ledger.
// That includes what it fetched, as nothing tells a real remote from a forged one.
package provenance

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitobject"
)

// A ledger is a file of lines, in the state directory. The first has the format's
// version and the git directory. Each other has a tag, a space and a hash.
const (
	ledgerDir    = "commits"
	ledgerHeader = "cordon commits 1 "

	// keptAfterGone is how long a ledger outlasts its repository, which may be on a removable disk.
	keptAfterGone = 90 * 24 * time.Hour
)

type ledger struct{ path, gitDir string }

func ledgerOf(state, gitDir string) ledger {
	name := fmt.Sprintf("%x", sha256.Sum256([]byte(gitDir)))[:32]
	return ledger{path: filepath.Join(state, ledgerDir, name), gitDir: gitDir}
}

// A tag is a set of things that a ledger says about a hash.
type tag uint8

const (
	tagMade tag = 1 << iota
	// tagOpaque is for a commit whose ancestors are unknown, so that no search may pass it.
	tagOpaque
	// tagLeft is for a commit that a run took a ref away from, as by an amend. Searches start there too.
	tagLeft
	// tagVouched is for a version of a protected file that the working tree has had.
	tagVouched
)

var tagNames = map[string]tag{"made": tagMade, "opaque": tagOpaque, "left": tagLeft, "vouched": tagVouched}

type entries map[gitobject.ID]tag

func (l ledger) read() (entries, error) {
	all := entries{}
	data, err := os.ReadFile(l.path)
	if errors.Is(err, fs.ErrNotExist) {
		return all, nil
	}
	if err != nil {
		return nil, err
	}
	if len(data) > 0 && !strings.HasPrefix(string(data), ledgerHeader) {
		return nil, fmt.Errorf("%s is from a later version of Cordon", l.path)
	}
	for line := range strings.SplitSeq(string(data), "\n") {
		name, id, _ := strings.Cut(line, " ")
		if gitobject.ID(id).Valid() {
			all[gitobject.ID(id)] |= tagNames[name]
		}
	}
	return all, nil
}

func (l ledger) append(added entries) error {
	if len(added) == 0 {
		return nil
	}
	var text strings.Builder
	if info, err := os.Stat(l.path); err != nil || info.Size() == 0 {
		l.reclaimOthers()
		fmt.Fprintf(&text, "%s%q", ledgerHeader, l.gitDir)
	}
	// The line break comes first, in case a full disk cut the last line short.
	for id, tags := range added {
		for name, one := range tagNames {
			if tags&one != 0 {
				fmt.Fprintf(&text, "\n%s %s", name, id)
			}
		}
	}
	if err := os.MkdirAll(filepath.Dir(l.path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text.String() + "\n")
	return errors.Join(err, file.Close())
}

// reclaimOthers removes the ledgers of repositories that are long gone.
func (l ledger) reclaimOthers() {
	dir := filepath.Dir(l.path)
	others, _ := os.ReadDir(dir)
	for _, other := range others {
		info, err := other.Info()
		if err != nil || time.Since(info.ModTime()) < keptAfterGone {
			continue
		}
		path := filepath.Join(dir, other.Name())
		data, _ := os.ReadFile(path)
		var gitDir string
		_, err = fmt.Sscanf(string(data), ledgerHeader+"%q", &gitDir)
		if err == nil && paths.Absent(gitDir) {
			_ = os.Remove(path) // the next new ledger tries again
		}
	}
}
