package vlink

import (
	"crypto/rand"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/cordon-run/cordon/internal/virtual/vfs"
)

// A View is the file system as one program uses it. Its methods are those of [vfs.View].
type View struct {
	*Client
	// Program is the name that denials get.
	Program string
	// The streams are behind /dev/stdin, /dev/stdout and /dev/stderr.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

func (v View) ask(r request) (reply, error) {
	r.Program = v.Program
	return v.call(r)
}

func (v View) change(r request) error {
	_, err := v.ask(r)
	return err
}

// Open is [os.OpenFile].
func (v View) Open(name string, flag int, perm fs.FileMode) (*File, error) {
	answer, err := v.ask(request{Op: opOpen, Name: name, Flag: flag, Mode: perm})
	if err != nil {
		return nil, err
	}
	if flag&os.O_TRUNC != 0 {
		v.changes.Add(1)
	}
	file := &File{client: v.Client, id: answer.File, name: name, flag: flag}
	if answer.Text != "" {
		file.reader, file.writer = v.device(answer.Text)
	}
	return file, nil
}

func (v View) device(name string) (io.Reader, io.Writer) {
	nothing := strings.NewReader("")
	switch {
	case name == "random":
		return rand.Reader, io.Discard
	case name == "stdin" && v.Stdin != nil:
		return v.Stdin, io.Discard
	case name == "stdout" && v.Stdout != nil:
		return nothing, v.Stdout
	case name == "stderr" && v.Stderr != nil:
		return nothing, v.Stderr
	}
	return nothing, io.Discard
}

// Stat describes a file, or without follow a symlink itself.
func (v View) Stat(name string, follow bool) (vfs.Info, error) {
	r := request{Op: opLstat, Name: name}
	if follow {
		r.Op = opStat
	}
	answer, err := v.ask(r)
	if err != nil {
		return vfs.Info{}, err
	}
	return answer.Infos[0], nil
}

// ReadDir lists a folder, sorted by name.
func (v View) ReadDir(name string) ([]vfs.Info, error) {
	answer, err := v.ask(request{Op: opReadDir, Name: name})
	return answer.Infos, err
}

// Readlink returns a symlink's target.
func (v View) Readlink(name string) (string, error) {
	answer, err := v.ask(request{Op: opReadlink, Name: name})
	return answer.Text, err
}

// Mkdir makes one folder.
func (v View) Mkdir(name string, perm fs.FileMode) error {
	return v.change(request{Op: opMkdir, Name: name, Mode: perm})
}

// Symlink makes a symlink.
func (v View) Symlink(target, name string) error {
	return v.change(request{Op: opSymlink, Name: name, Text: target})
}

// Remove removes a file, a symlink or an empty folder.
func (v View) Remove(name string) error { return v.change(request{Op: opRemove, Name: name}) }

// Rename moves a name.
func (v View) Rename(oldName, newName string) error {
	return v.change(request{Op: opRename, Name: oldName, Text: newName})
}

// Chmod sets permissions.
func (v View) Chmod(name string, perm fs.FileMode) error {
	return v.change(request{Op: opChmod, Name: name, Mode: perm})
}

// Touch sets the time of the last change.
func (v View) Touch(name string, modified time.Time) error {
	// In UTC, as a script can name a zone that cannot be encoded.
	return v.change(request{Op: opTouch, Name: name, Time: modified.UTC()})
}

// Resolve returns the path of a file with no symlinks in it.
func (c *Client) Resolve(name string) (string, error) {
	answer, err := c.call(request{Op: opResolve, Name: name})
	return answer.Text, err
}

// Outside reports whether a path leaves the tree.
func (c *Client) Outside(name string) bool {
	answer, _ := c.call(request{Op: opOutside, Name: name}) // the call that follows has the error
	return answer.Yes
}

// AddFile adds one of the shell's own files, or a symlink to content.
func (c *Client) AddFile(name string, mode fs.FileMode, content string) {
	c.send(request{Op: opAddFile, Name: name, Mode: mode, Text: content})
}
