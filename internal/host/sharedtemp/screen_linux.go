package sharedtemp

import (
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A Screen is for a sandbox whose commands have the host's /tmp itself, and says what to hide there.
// It is safe for concurrent use.
type Screen struct {
	host   string
	since  time.Time
	claims Claims

	mu sync.Mutex
	// listed has the names that were there when a command last began or ended. It may have seen them.
	listed map[string]bool
}

// NewScreen takes when the agent started.
func NewScreen(host string, since time.Time, claims Claims) *Screen {
	return &Screen{host: host, since: since, claims: claims}
}

// Hidden has paths in the host's /tmp, and all are the user's own.
type Hidden struct {
	// Closed are known to be none of a command's business, and Private are other programs' files.
	Closed, Private []string
	// Others are the directories that the command names, and the session has not made.
	Others []string
	// before has all the names at the top.
	before map[string]bool
}

// Hide comes before a command, and takes what [Temp.Offer] does.
func (s *Screen) Hide(texts, env []string) (hidden Hidden) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.claims.dropGone(s.host)
	// Any session's, as the commands of two cannot be told apart here.
	claimed := map[string]bool{}
	for _, name := range list(s.claims.dir) {
		claimed[name] = true
	}
	named := namesInAll(texts)
	hidden.before = map[string]bool{}
	for _, name := range list(s.host) {
		hidden.before[name] = true
		path := filepath.Join(s.host, name)
		file := look(path)
		unseen := named[name] && !s.listed[name]
		switch {
		case !file.isUsers():
		case isClosed(name):
			hidden.Closed = append(hidden.Closed, path)
		case claimed[name]:
		case file.isPrivate() && unseen && wasHandedOver(path, s.since, env):
			s.claims.take(name)
		case file.isPrivate():
			hidden.Private = append(hidden.Private, path)
		case named[name] && file.is(unix.S_IFDIR):
			hidden.Others = append(hidden.Others, path)
		}
	}
	s.listed = hidden.before
	return hidden
}

// Adopt comes after that command. What has appeared meanwhile counts as its own, and it could read that anyway.
func (s *Screen) Adopt(hidden Hidden) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listed = map[string]bool{}
	for _, name := range list(s.host) {
		s.listed[name] = true
		if !hidden.before[name] && !isClosed(name) && look(filepath.Join(s.host, name)).isUsers() {
			s.claims.take(name)
		}
	}
}
