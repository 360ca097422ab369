package observer

import (
	"encoding/binary"
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// noteStat is for a staged file that is now on disk. For its index, git has looked
// at the one in memory, or by its path at the one that was there before.
func (o *Observer) noteStat(s stagedStep, content []byte) {
	var inMemory, onDisk unix.Stat_t
	if s.file == nil || unix.Fstat(int(s.file.Fd()), &inMemory) != nil || unix.Lstat(s.Path, &onDisk) != nil {
		return
	}
	mode := uint32(unix.S_IFREG | 0o644)
	if s.Mode&0o100 != 0 {
		mode |= 0o111
	}
	renewal := gitrepo.Renew(content, indexStat(&onDisk, mode), indexStat(&inMemory, mode), indexStat(&s.stat, mode))
	o.restat = append(o.restat[max(len(o.restat)-maxStaged, 0):], renewal)
}

func indexStat(stat *unix.Stat_t, mode uint32) (data [gitrepo.StatSize]byte) {
	fields := []uint32{
		uint32(stat.Ctim.Sec), uint32(stat.Ctim.Nsec), uint32(stat.Mtim.Sec), uint32(stat.Mtim.Nsec),
		uint32(stat.Dev), uint32(stat.Ino), mode, stat.Uid, stat.Gid, uint32(stat.Size),
	}
	_, _ = binary.Encode(data[:], binary.BigEndian, fields) // they fit
	return data
}

// restatIndex mends a new index, in which git would find the checked-out files changed. Git
// keeps the old data in memory, so each later index of the run needs it too.
func (o *Observer) restatIndex(lock string) error {
	if len(o.restat) == 0 {
		return nil
	}
	file, err := paths.OpenNoLinks(lock)
	if err != nil {
		return err
	}
	defer file.Close()
	index, err := paths.ReadRegular(file, gitrepo.MaxIndex)
	if err != nil || !gitrepo.Restat(index, o.restat) {
		return err
	}
	writable, err := os.OpenFile("/proc/self/fd/"+strconv.Itoa(int(file.Fd())), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = writable.Write(index)
	return errors.Join(err, writable.Close())
}
