package broker

import (
	"bytes"
	"encoding/hex"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitobject"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// hiddenTracked shows git each hidden file of the working tree as the index has it, so that git leaves it alone.
// Git would otherwise take the file for changed, and fail to stage it.
//
// All that is shown comes from the index and the objects, which the command can read.
// So nothing is lost if another program passes for git.
type hiddenTracked struct {
	*sandbox
	denier    *denier
	checkouts *checkouts

	// entries are by absolute path, and from the index that had this stamp.
	entries map[string]gitrepo.Entry
	index   paths.Stamp
	// edited says of each file whether it differs from the index. It is found out once,
	// so that a command cannot try out guesses at the content.
	edited map[string]bool
}

// answer takes git's calls that examine or read such a file.
func (h *hiddenTracked) answer(r *request, p *place) (outcome answer, handled bool) {
	if p.Rule != cordon.RuleHidden || p.Read || r.trip != 0 {
		return proceed, false
	}
	if !h.rules().HidesInWorkingTree(p.Path) || gitCommand(r.Caller()) == "" {
		return proceed, false
	}
	h.readIndex()
	opens := r.Action == notify.Open && !r.how.Has(unix.O_PATH)
	if p.Is(unix.S_IFDIR) {
		return h.answerForDirectory(r, p, opens)
	}
	if !opens && !r.IsStat() {
		return proceed, false
	}
	entry, tracked := h.entries[p.Path]
	if !tracked || !p.Is(unix.S_IFREG) {
		return proceed, false
	}
	staged, err := h.blob(entry)
	if err != nil {
		return proceed, false
	}
	h.reportIfPassedOver(r, p, entry, staged)
	if r.held {
		return proceed, true
	}
	// Git sets the size to zero in an entry that it must not trust.
	if entry.Stat.Size == 0 {
		entry.Stat.Size = uint32(len(staged))
	}
	stat := statOf(entry.Stat)
	if opens {
		return h.open(r, entry, staged, &stat), true
	}
	return answerFor(r.ReturnGivenStat(&stat, r.waiting)), true
}

// answerForDirectory lets git reach the tracked files in a hidden directory, and find no others.
func (h *hiddenTracked) answerForDirectory(r *request, p *place, opens bool) (answer, bool) {
	for path := range h.entries {
		switch {
		case !paths.Within(path, p.Path):
		case opens:
			return answer(unix.ENOENT), true
		case r.IsStat():
			return answerFor(r.ReturnGivenStat(&unix.Stat_t{Mode: unix.S_IFDIR | 0o700, Nlink: 1}, r.waiting)), true
		}
	}
	return proceed, false
}

func (h *hiddenTracked) readIndex() {
	stamp := paths.StampOf(h.rules().Repo.Dir + "/index")
	if stamp != h.index {
		h.index, h.entries = stamp, h.rules().HiddenTracked()
	}
}

func (h *hiddenTracked) blob(entry gitrepo.Entry) ([]byte, error) {
	store := gitobject.Open(h.rules().Repo.Common)
	defer store.Close()
	return store.Blob(gitobject.ID(hex.EncodeToString(entry.ID)))
}

// open is for when git does not trust an entry's times. It then notes that the file is unchanged,
// which it has not seen. So the next index gets a time that makes git outside look for itself.
func (h *hiddenTracked) open(r *request, entry gitrepo.Entry, staged []byte, stat *unix.Stat_t) answer {
	file, err := sealedCopy(staged, stat)
	if err != nil {
		return answerFor(err)
	}
	defer file.Close()
	fd, err := unix.Open(notify.FDPath(int(file.Fd())), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return answerFor(err)
	}
	noted, doubted := entry.Stat.Bytes(), entry.Stat
	doubted.ModifiedSec, doubted.ModifiedNsec = 1, 0
	h.checkouts.renewals.add(gitrepo.Renewal{Before: [][]byte{slices.Concat(noted[:], entry.ID)}, Stat: doubted.Bytes()})
	return r.handOver(fd)
}

// reportIfPassedOver names an edited file that git would have staged or reset outside.
func (h *hiddenTracked) reportIfPassedOver(r *request, p *place, entry gitrepo.Entry, staged []byte) {
	if !actsOnEdits(r.Caller().Arguments(), filepath.Base(p.Path)) {
		return
	}
	if _, known := h.edited[p.Path]; !known {
		h.edited[p.Path] = isEdited(p.Path, entry, staged)
	}
	if h.edited[p.Path] {
		h.denier.deny(r, cordon.OpRead, p.Path, p.Rule, access.Need{Op: cordon.OpRead, Path: p.Path})
	}
}

// actsOnEdits guesses from git's arguments whether it would do something with an edit to the named file.
func actsOnEdits(args []string, name string) bool {
	hasFlag := func(letters string, long ...string) bool {
		return slices.ContainsFunc(args, func(arg string) bool {
			isShort := strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--")
			return isShort && strings.ContainsAny(arg, letters) || slices.Contains(long, arg)
		})
	}
	if slices.ContainsFunc(args, func(arg string) bool { return filepath.Base(arg) == name }) {
		return true
	}
	switch gitSubcommand(args) {
	case "stash", "add", "restore":
		return true // these examine only the files that they are to act on
	case "commit":
		return hasFlag("a", "--all")
	case "checkout", "switch", "reset":
		return hasFlag("f", "--force", "--hard", "--", ".")
	}
	return false
}

func isEdited(path string, entry gitrepo.Entry, staged []byte) bool {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) == nil && indexStat(&stat, entry.Stat.Mode) == entry.Stat.Bytes() {
		return false // also where a filter makes the blob differ
	}
	file, err := paths.OpenNoLinks(path)
	if err != nil {
		return true
	}
	defer file.Close()
	content, err := paths.ReadRegular(file, 2*int64(len(staged)))
	if err != nil {
		return true
	}
	return !bytes.Equal(content, staged) && !bytes.Equal(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")), staged)
}

func statOf(s gitrepo.Stat) unix.Stat_t {
	return unix.Stat_t{
		Dev:   uint64(s.Device),
		Ino:   uint64(s.Inode),
		Nlink: 1,
		Mode:  s.Mode,
		Uid:   s.User,
		Gid:   s.Group,
		Size:  int64(s.Size),
		Mtim:  unix.Timespec{Sec: int64(s.ModifiedSec), Nsec: int64(s.ModifiedNsec)},
		Ctim:  unix.Timespec{Sec: int64(s.ChangedSec), Nsec: int64(s.ChangedNsec)},
	}
}
