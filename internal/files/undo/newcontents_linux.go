package undo

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// A budget bounds what is read of a run's new files. The rest are known by their stamps, and are hashed when needed.
type budget struct{ files, movedAlong, bytes uint64 }

func (b *budget) spend(f *found) bool {
	const maxHashed, maxMovedAlong = 16 << 20, 100
	if b.files >= maxKeptFiles || b.bytes >= maxKeptBytes || f.stat.size > maxHashed {
		return false
	}
	if f.holds != nil && f.holds.file.id == 0 {
		b.movedAlong++
		if b.movedAlong > maxMovedAlong {
			return false
		}
	}
	b.files, b.bytes = b.files+1, b.bytes+f.stat.size
	return true
}

// addContent gives an entry the new content of a small file, or the sum of another.
func (s *Saver) addContent(e *entry, f *found, spent *budget) {
	// Its times change with each `git status`, so only its content can tell that it is the same.
	isIndex := mayBeIndex(e.path) && s.inGitDir(e.path) && f.stat.size <= gitrepo.MaxIndex
	if !spent.spend(f) && !isIndex {
		return
	}
	if isIndex || f.stat.size <= maxSmall {
		if data, ok := s.store.readPresent(e.path, &f.stat); ok {
			e.data, e.flags = data, e.flags|flagHasData
			return
		}
	}
	if sum := s.hashPresent(e.path, &f.stat); sum != "" {
		e.data, e.flags = []byte(sum), e.flags|flagHashed
	}
}

// hashPresent returns "" unless the file is still as now describes it. It gets past modes that keep the owner out.
func (s *Saver) hashPresent(path string, now *stat) (sum string) {
	parent, name := splitPath(path)
	_ = inDir(parent, s.Saving.Workspace, func(in filetree.Directory) error {
		dir, err := in.Open(".")
		if err != nil {
			return err
		}
		defer dir.Close()
		fd, err := openToRead(int(dir.Fd()), name, now)
		if err != nil {
			return err
		}
		defer release(fd, now)
		hash := sha256.New()
		_, err = io.Copy(hash, io.LimitReader(&descriptorReader{fd: fd}, int64(now.size)))
		var raw unix.Stat_t
		if err := cmp.Or(err, unix.Fstat(fd, &raw)); err != nil {
			return err
		}
		is := statOf(&raw)
		is.changed = now.changed // which regaining access has moved
		if is == *now {
			sum = hex.EncodeToString(hash.Sum(nil))
		}
		return nil
	})
	return sum
}
