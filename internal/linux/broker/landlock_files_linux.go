package broker

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/sysinfo"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// landlockFiles is the fileTier of a sandbox without namespaces, which has the host's own file system.
//
// A directory that has a hidden place below it gets no Landlock rule: each of its other entries does. A rule for the
// whole directory would leave the hidden file to the broker, which a command can race. So the broker lists that
// directory for the command, and opens and changes what comes there later.
type landlockFiles struct {
	*sandbox
	config      *Landlock
	denier      *denier
	processes   processes
	read, write tiedRules
	terminals   terminals
}

// There are no mounts to renew, to be stale or to make room for a private file.

func (*landlockFiles) rebind(string)                            {}
func (*landlockFiles) isStale(*request, *place, cordon.Op) bool { return false }
func (*landlockFiles) finishProbe(*request, *place) answer      { return proceed }
func (*landlockFiles) hasMounted(string, []byte) bool           { return false }
func (*landlockFiles) showDevice(*request, *place) bool         { return false }
func (*landlockFiles) leavesNameFree(cordon.Rule) bool          { return false }

func (*landlockFiles) LookupSuffices(v access.Verdict) bool { return v.ShowsHost() }

// HidesDevice is true of all in the host's /dev that the command has no business with.
func (f *landlockFiles) HidesDevice(p *place) bool {
	if p.Is(unix.S_IFDIR) || p.Is(unix.S_IFLNK) {
		return false
	}
	if slices.Contains(sysinfo.HarmlessDevices, p.Path) || strings.HasSuffix(p.Path, "/ptmx") {
		return false
	}
	return !f.ownsTerminal(p.Path)
}

func (f *landlockFiles) ownsTerminal(path string) bool { return f.terminals.find(path) >= 0 }

func (*landlockFiles) closesToWrites(path string) bool { return paths.Within(path, "/proc") }

// leaks is true of a hidden file that has come since Landlock's rules were made.
func (f *landlockFiles) leaks(p *place) bool { return p.Unseen && f.read.reach(p.Path) }

func (f *landlockFiles) leadsToShown(dir string) bool {
	return slices.ContainsFunc(f.rules().Below(dir), access.Node.ShowsHost)
}

// lacksRule reports whether Landlock would stop a change at path.
func (f *landlockFiles) lacksRule(path string) bool {
	return !f.write.reach(path) || !f.read.reach(path)
}

func (f *landlockFiles) stopsMove(_ *request, m move) bool {
	return f.lacksRule(paths.Parent(m.from.Path)) || f.lacksRule(paths.Parent(m.to.Path))
}

func (*landlockFiles) hostPath(p *place) string {
	if !p.Write {
		return ""
	}
	return p.Path
}

// explainExec is all that can be done for a program with no rule: the broker cannot execute a file for the command.
func (f *landlockFiles) explainExec(r *request, p *place) {
	if !p.ShowsHost() || !p.Is(unix.S_IFREG) || f.read.reachByInode(p.Path) {
		return
	}
	if permitted(p.Path, unix.X_OK) == nil {
		f.denier.deny(r, cordon.OpRead, p.Path, cordon.RuleNewProgram)
	}
}

func (f *landlockFiles) finishEdit(r *request, e edit) answer {
	switch {
	case r.ChangesFile() && !e.Write:
		return answer(unix.EPERM) // the host's own device
	case r.ChangesFile() && !r.mayActFor():
		return proceed
	case r.ChangesFile():
		return withFile(unix.AT_FDCWD, e.Path, func(file int) answer { return f.changeOpenFile(r, file) })
	case !e.Write && paths.Within(e.Path, "/proc"):
		return f.openSetting(r, e.place)
	case !e.Write:
		return f.terminals.open(r, e.Path)
	}
	changed := e.Path
	if e.changesName() {
		changed = paths.Parent(e.Path)
	}
	if f.lacksRule(changed) {
		return f.perform(r, e.place)
	}
	return proceed
}

// perform makes the call at the path that was judged, by no symlink.
func (f *landlockFiles) perform(r *request, p *place) answer {
	if f.rules().SpellsHidden(p.Path) {
		return answer(unix.EACCES)
	}
	if !r.mayActFor() {
		return proceed
	}
	dir, err := paths.OpenDir(paths.Parent(p.Path))
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(dir)
	name := filepath.Base(p.Path)
	if r.Action == notify.Mknod && r.Value()&unix.S_IFMT == unix.S_IFIFO {
		return answerFor(unix.Mkfifoat(dir, name, r.Caller().ApplyUmask(r.Value())))
	}
	return performAt(r, p, dir, name)
}

func (f *landlockFiles) openToRead(r *request, p *place) (answer, bool) {
	if standIn := f.config.StandIns[p.Path]; standIn != "" {
		r.how.Flags &= unix.O_CLOEXEC
		return openAt(r, unix.AT_FDCWD, standIn, false), true
	}
	if p.Unseen || wantsOtherType(r, p) {
		return proceed, false
	}
	return f.openReadable(r, p), true
}

// openReadable opens what the command may read and Landlock has no rule for.
func (f *landlockFiles) openReadable(r *request, p *place) answer {
	listsDevices := p.Path == "/dev" || p.Path == "/dev/pts"
	switch {
	case !p.Read || !p.Exists():
		return proceed
	case f.config.OwnProcesses && paths.Within(p.Path, "/proc"):
		return f.openProc(r, p)
	case !p.ShowsHost() && p.Is(unix.S_IFCHR):
		return f.terminals.open(r, p.Path)
	case !p.ShowsHost() && !listsDevices, f.read.reach(p.Path):
		return proceed
	case p.Is(unix.S_IFREG) && f.rules().MayBeNewSecret(p.Path, f.read.names):
		return f.denier.denyNewSecret(r, p)
	}
	r.how.Flags &^= unix.O_CREAT
	return f.perform(r, p)
}

// changeUnnamed changes a file that is open and has no path: one that was removed, or a pipe.
func (*landlockFiles) changeUnnamed(r *request) (answer, bool) {
	fd := r.Path().Dir
	if name, ok := givenName(r); ok {
		number, own := descriptorNamed(name)
		if !own {
			return whyUnplaced(r, name), true
		}
		fd, _ = strconv.Atoi(number)
	}
	own, err := unix.Open(r.Caller().FDPath(fd), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return answer(unix.EBADF), true
	}
	defer unix.Close(own)
	if !hasNoName(r, own) {
		return answer(unix.EPERM), true
	}
	if !r.mayActFor() {
		return proceed, true
	}
	return answerFor(changeAttributes(r, notify.FDPath(own))), true
}

// givenName returns the call's path, unless the call is on a descriptor.
func givenName(r *request) (name string, ok bool) {
	if r.Path().Address == 0 {
		return "", false
	}
	name = r.PathText()
	return name, name != "" || !r.HasAT(unix.AT_EMPTY_PATH)
}

// hasNoName reports whether nothing on the host can be reached through the broker's descriptor.
func hasNoName(r *request, fd int) bool {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil {
		return false
	}
	if stat.Nlink == 0 {
		return true
	}
	fileType := stat.Mode & unix.S_IFMT
	if fileType != unix.S_IFIFO && fileType != unix.S_IFSOCK {
		return false
	}
	path := r.Follow(unix.AT_FDCWD, notify.FDPath(fd))
	return path == "" && r.Lost == nil
}

// whyUnplaced returns the error that the kernel would give for a path that leads nowhere.
func whyUnplaced(r *request, name string) answer {
	if !strings.HasPrefix(name, "/") {
		name = r.PathOf(r.Path().Dir) + "/" + name
	}
	if err := unix.Stat(name, new(unix.Stat_t)); err != nil {
		return answerFor(err)
	}
	return answer(unix.ENOENT)
}
