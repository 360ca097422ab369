package fileview

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/policy/access"
)

// A Place is where a call would land if the host's files were not kept from it.
type Place struct {
	Path string
	access.Verdict
	// Stat is zero if there is no such file.
	Stat unix.Stat_t
	// HostFile and HostDir are the names by which this process looks at it and at its directory.
	HostFile, HostDir string
	// Unseen is set for a file of the host that the sandbox does not show.
	Unseen bool
	// AsOnHost is set if Stat is also what the host has under this name.
	AsOnHost bool
	// FreeName is set if the sandbox is known to have the directory, and nothing under this name in it.
	FreeName bool
	// Detour is the path as it stood at the first unseen symlink on the way.
	Detour string
	// Spelling is the path as the caller gave it.
	Spelling string
	// EndsInSlash is set if that does, or the target of a symlink at its end. Only a directory can be meant.
	EndsInSlash bool
	// Start is where a relative path began, and StartFD the caller's descriptor for that.
	Start   string
	StartFD int
}

// Exists reports whether there is a file, seen or not.
func (p *Place) Exists() bool { return p.Stat.Mode != 0 }

// Is reports whether the file is of a type such as S_IFDIR.
func (p *Place) Is(fileType uint32) bool { return p.Stat.Mode&unix.S_IFMT == fileType }

// Seen reports whether the sandbox shows the file and every symlink on the way to it.
func (p *Place) Seen() bool { return !p.Unseen && p.Detour == "" }

// HostOnly is true for a file behind the sandbox's own /tmp or /dev.
func (p *Place) HostOnly() bool { return p.Unseen && p.Store == access.Private }
