package broker

import (
	"bytes"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/linux/tripwire"
)

// masks answers calls on masked files. Such a file is hidden like any other, by a mount or by Landlock.
// The broker masks it there and then, so the command also sees what has changed since it started.
type masks struct {
	*sandbox
	denier *denier
	// copies has the latest copy of each file. cp and tar compare what stat says with the file that they open.
	copies map[string]maskedCopy
}

// A maskedCopy is a sealed file in memory.
type maskedCopy struct {
	content []byte
	file    *os.File
}

func (m *masks) applyTo(p *place) bool {
	if p.Read || p.Detour != "" {
		return false
	}
	return p.Is(unix.S_IFREG) && m.rules().IsMasked(p.Path)
}

// supply answers a trip at a masked file's own cover.
func (m *masks) supply(r *request, path string) answer {
	p := m.resolve(r, path, false)
	if p == nil || !m.applyTo(p) {
		return proceed
	}
	if r.trip == tripwire.MaskOpened && m.wouldBeStaged(r, p) {
		m.denier.denyRead(r, p)
		return answer(unix.EACCES)
	}
	content, err := m.rules().MaskAgain(path)
	var file *os.File
	if err == nil {
		file, err = m.copyWith(p, content)
	}
	if err == nil {
		m.trips.ReturnFile(r.ID, int(file.Fd()))
		return answered
	}
	if r.trip == tripwire.MaskOpened {
		m.denier.denyRead(r, p)
	}
	return answer(unix.EACCES)
}

// wouldBeStaged reports whether git reads a file to store it. A checkout would later put that copy in the file's place.
func (m *masks) wouldBeStaged(r *request, p *place) bool {
	if m.rules().IsMaskedGitConfig(p.Path) {
		return false // which every git command reads
	}
	storing := []string{"add", "stage", "commit", "stash", "update-index", "hash-object"}
	return slices.Contains(storing, gitCommand(r.Caller()))
}

// leftToTripwire reports whether the call goes on to a cover that supplies the copy.
func (m *masks) leftToTripwire(r *request, p *place) bool {
	return r.trip != 0 || m.trips != nil && m.view.HasMountAt(p.Path)
}

func (m *masks) probe(r *request, p *place) answer {
	if m.leftToTripwire(r, p) {
		return proceed
	}
	// It can be read, which the mount over one that was replaced would deny.
	if r.Action == notify.Access && r.Value() == unix.R_OK {
		return succeed
	}
	if !r.IsStat() {
		return proceed
	}
	file, err := m.copyOf(p)
	if file == nil || err != nil {
		return proceed
	}
	return answerFor(r.ReturnStat(int(file.Fd()), r.waiting))
}

func (m *masks) open(r *request, p *place) answer {
	if m.leftToTripwire(r, p) {
		return proceed
	}
	file, err := m.copyOf(p)
	if err != nil || m.wouldBeStaged(r, p) {
		m.denier.denyRead(r, p)
		return answer(unix.EACCES)
	}
	if file == nil {
		return proceed
	}
	fd, err := unix.Open(notify.FDPath(int(file.Fd())), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return answerFor(err)
	}
	return r.handOver(fd)
}

// copyOf returns the file to show, or nil if a mount shows one that is up to date.
func (m *masks) copyOf(p *place) (*os.File, error) {
	content, err := m.rules().MaskAgain(p.Path)
	if err != nil || m.tier.hasMounted(p.Path, content) {
		return nil, err
	}
	return m.copyWith(p, content)
}

func (m *masks) copyWith(p *place, content []byte) (*os.File, error) {
	known, ok := m.copies[p.Path]
	if ok && bytes.Equal(known.content, content) {
		return known.file, nil
	}
	file, err := sealedCopy(content, &p.Stat)
	if err != nil {
		return nil, err
	}
	_ = known.file.Close() // it may be nil
	m.copies[p.Path] = maskedCopy{content, file}
	return file, nil
}

func (m *masks) close() {
	for _, known := range m.copies {
		_ = known.file.Close()
	}
}

// sealedCopy has the original's times, and its mode, which git gives to a new config file.
func sealedCopy(content []byte, original *unix.Stat_t) (*os.File, error) {
	fd, err := unix.MemfdCreate("masked", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "masked")
	if err := fillAndSeal(file, content, original); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func fillAndSeal(file *os.File, content []byte, original *unix.Stat_t) error {
	if _, err := file.Write(content); err != nil {
		return err
	}
	const seals = unix.F_SEAL_WRITE | unix.F_SEAL_GROW | unix.F_SEAL_SHRINK
	if _, err := unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, seals); err != nil {
		return err
	}
	if err := unix.Fchmod(int(file.Fd()), original.Mode&0o666|0o400); err != nil {
		return err
	}
	return unix.UtimesNano(notify.FDPath(int(file.Fd())), []unix.Timespec{original.Atim, original.Mtim})
}
