package sharedtemp

import (
	"maps"
	"path/filepath"
	"strings"
	"time"
)

// Without namespaces, the broker says what the session's processes make in the host's /tmp, and that is the session's.
// A process that races the broker gains nothing: it can read what appears there while it runs in any case.

// longestCall is how long after the broker's answer a call may make its name.
const longestCall = 2 * time.Second

// Making comes before one of the session's processes makes a path that is free.
func (s *Screen) Making(path string) {
	below, inTemp := strings.CutPrefix(path, s.host+"/")
	top, _, _ := strings.Cut(below, "/")
	if !inTemp || isClosed(top) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.making) >= s.checkAt {
		s.adopt()
	}
	s.making[path] = time.Now()
}

// Adopt puts on record what they have made since, for other sessions and the next daemon.
func (s *Screen) Adopt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.adopt()
}

func (s *Screen) adopt() {
	var nested []string
	for path, at := range s.making {
		file := look(path)
		if file.Ino == 0 && time.Since(at) < longestCall {
			continue
		}
		delete(s.making, path)
		switch {
		case !file.isUsers() || isBornAfter(path, at.Add(longestCall)):
		case filepath.Dir(path) == s.host:
			s.claims.take(filepath.Base(path))
		case file.isPrivate():
			nested = append(nested, path)
		}
	}
	s.checkAt = len(s.making) + maxNames
	if len(s.made)+len(nested) > maxNames {
		maps.DeleteFunc(s.made, func(path string, _ time.Time) bool { return !s.hasMade(path) })
	}
	for _, path := range nested[:min(len(nested), maxNames-len(s.made))] {
		s.made[path], _ = birthOf(path)
	}
}

// isBornAfter tells another program's file, which has taken the name since.
func isBornAfter(path string, limit time.Time) bool {
	born, exact := birthOf(path)
	return exact && born.After(limit)
}

// HasMade reports whether something private in another's directory is the session's.
func (s *Screen) HasMade(path string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hasMade(path)
}

func (s *Screen) hasMade(path string) bool {
	then, known := s.made[path]
	if !known {
		return false
	}
	born, exact := birthOf(path)
	if !exact {
		return !born.IsZero()
	}
	return born.Equal(then)
}
