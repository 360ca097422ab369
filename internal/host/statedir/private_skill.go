package statedir

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/cordon-run/cordon/internal/base/filelock"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// A Skill is one run's hold on what a skill keeps in a workspace.
type Skill struct {
	// Copy stands in for the skill's directory, and Cache is for its packages.
	Copy, Cache string
	// Notes is a file beside the copy, which no script can see.
	Notes string

	dir   string
	locks []*os.File
}

// SkillCopy returns the directory that stands in for the skill with this key.
func SkillCopy(state, workspace, key string) string {
	return paths.Join(privateDir(state, workspace), "skills", nameFor(key), "copy")
}

// OpenSkill makes the directories if they are not there, and keeps [Clean] away from them.
func OpenSkill(state, workspace, key string) (*Skill, error) {
	dir := filepath.Dir(SkillCopy(state, workspace, key))
	s := &Skill{
		dir:   dir,
		Copy:  paths.Join(dir, "copy"),
		Cache: paths.Join(dir, "cache"),
		Notes: filepath.Join(dir, "placed"),
	}
	lock, err := lockDir(privateDir(state, workspace), filelock.Share)
	if err != nil {
		return nil, err
	}
	s.locks = append(s.locks, lock)
	owner{path: workspace, volume: volumeOf(workspace)}.writeTo(lock)
	for _, own := range []string{s.Copy, s.Cache} {
		if err == nil {
			err = errors.Join(os.MkdirAll(own, 0o700), os.Chmod(own, 0o700)) // a script can change the mode
		}
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Skill) lock(dir, name string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE, 0o600)
	if err == nil {
		s.locks = append(s.locks, file)
	}
	return file, err
}

// Update calls change while no other run does so, and says whether any is using the copy.
func (s *Skill) Update(change func(alone bool) error) error {
	updating, err := s.lock(s.dir, "updating")
	if err != nil {
		return err
	}
	defer updating.Close()
	using, err := s.lock(s.dir, "using")
	if err := errors.Join(err, filelock.Wait(updating)); err != nil {
		return err
	}
	alone := filelock.Try(using)
	if err := filelock.Share(using); err != nil {
		return err
	}
	return change(alone)
}

// Close lets go of the directories.
func (s *Skill) Close() {
	for _, lock := range s.locks {
		_ = lock.Close()
	}
}
