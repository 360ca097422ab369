package worker

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

// sendChanges is for once the command and all its descendants are gone.
func (s *staging) sendChanges(ctx context.Context, conn *protocol.Conn) error {
	changes := &protocol.Changes{Folders: make([][]filetree.Entry, len(s.places))}
	for i, place := range s.places {
		modes := map[string]fs.FileMode{}
		if err := errors.Join(os.Chmod(place, 0o700), unlock(s.roots[i], ".", modes)); err != nil {
			return err
		}
		after, err := filetree.Folder{Path: place, Source: place}.Scan(ctx)
		if err != nil {
			return err
		}
		for j, e := range after {
			if mode, locked := modes[e.Path]; locked {
				after[j].Mode = mode
			}
		}
		for _, c := range filetree.Diff(s.request.Folders[i], after) {
			changes.Folders[i] = append(changes.Folders[i], c.After)
		}
	}
	if err := conn.Send(protocol.Message{Changes: changes}); err != nil {
		return err
	}
	stream := conn.Writer(protocol.Download)
	defer stream.Close()
	to := bufio.NewWriterSize(stream, 32<<10)
	for i, place := range s.places {
		for _, e := range changes.Folders[i] {
			if e.Kind != filetree.File {
				continue
			}
			file, err := filetree.Folder{Path: place, Source: place}.Open(e.Path)
			if err != nil {
				return err
			}
			if err := errors.Join(filetree.Copy(to, file, e), file.Close()); err != nil {
				return err
			}
		}
	}
	return to.Flush()
}

// unlock makes all below a folder readable, and notes the modes that files had. A scan
// leaves out what it cannot read, and the requester would take that for a removal.
func unlock(dir *os.Root, at string, modes map[string]fs.FileMode) error {
	if len(at) >= 4096 {
		return nil // the scan refuses it
	}
	top, err := dir.Open(".")
	if err != nil {
		return err
	}
	names, err := top.Readdirnames(filetree.MaxEntries + 1)
	_ = top.Close()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	for _, name := range names {
		info, err := dir.Lstat(name)
		switch {
		case err != nil:
		case info.IsDir():
			err = unlockBelow(dir, name, path.Join(at, name), modes)
		case info.Mode().IsRegular() && info.Mode()&0o400 == 0:
			modes[path.Join(at, name)] = info.Mode().Perm()
			err = dir.Chmod(name, 0o600)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func unlockBelow(dir *os.Root, name, at string, modes map[string]fs.FileMode) error {
	if err := dir.Chmod(name, 0o700); err != nil {
		return err
	}
	below, err := dir.OpenRoot(name)
	if err != nil {
		return err
	}
	defer below.Close()
	return unlock(below, at, modes)
}
