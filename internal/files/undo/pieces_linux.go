package undo

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// A Piece is what a long run has changed between two cuts. It is saved as a run of its own.
type Piece struct {
	Run string
	// Undo is nil if nothing was touched.
	Undo    *cordon.Undo
	Changed []string
}

// Cut finishes what has been saved, and returns the saver for what follows, which is saved as the run next.
func (s *Saver) Cut(next string, isSecret func(path string) bool) (Piece, *Saver) {
	piece := Piece{Run: s.Run, Changed: []string{}}
	_, changes := s.survey(false)
	for _, c := range changes {
		piece.Changed = append(piece.Changed, display(c.path, s.Saving.Workspace))
	}
	slices.Sort(piece.Changed)
	piece.Undo = s.Finish(isSecret)
	s.Close()
	following := &Saver{Record: s.Record, home: s.home, repo: s.repo}
	following.Run, following.Began = next, time.Now()
	following.store.record = &following.Record
	return piece, following
}

// Busy reports whether a change may be half done. Writes to an open file are not seen, so a cut would lose the rest.
func (s *Saver) Busy() bool {
	// A call that has just been allowed may not have opened its file yet.
	const settled = 10 * time.Millisecond
	if time.Since(time.Unix(0, int64(s.store.active.Load()))) < settled {
		return true
	}
	_, changes := s.survey(false)
	return slices.ContainsFunc(changes, func(c change) bool {
		return c.after != nil && c.after.stat.isFile() && isOpenForWriting(c.path)
	})
}

// isOpenForWriting asks for a read lease, which the kernel refuses for such a file.
func isOpenForWriting(path string) bool {
	file, err := paths.OpenNoLinks(path)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN)
}
