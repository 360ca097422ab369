package opensandbox

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
)

// A folder is one of this host's, and its copy in the container.
type folder struct {
	filetree.Folder
	// place starts at the work folder.
	place   string
	entries []filetree.Entry
	// held, if not nil, has the files as they were when they were listed.
	held *spool
}

func placed(folders []filetree.Folder) []folder {
	all := []folder{{Folder: folders[0], place: workspaceDir}}
	for i, f := range folders[1:] {
		all = append(all, folder{Folder: f, place: fmt.Sprintf("%s/%d/%s", copiesDir, i, path.Base(f.Path))})
	}
	return all
}

func filesOf(entries []filetree.Entry) []filetree.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e filetree.Entry) bool { return e.Kind != filetree.File })
}

// hold lists the folder, and puts its files out of other runs' reach.
func (f *folder) hold(ctx context.Context) (err error) {
	f.entries, err = f.Scan(ctx)
	if err != nil {
		return err
	}
	files := filesOf(f.entries)
	f.held, err = newSpool(files)
	if err != nil {
		return err
	}
	for _, e := range files {
		file, err := f.Open(e.Path)
		if err != nil {
			return changedMeanwhile(err)
		}
		if err := errors.Join(filetree.Copy(f.held, file, e), file.Close()); err != nil {
			return changedMeanwhile(err)
		}
	}
	return nil
}

func changedMeanwhile(err error) error {
	return cordon.GatePolicy.Refuse("run the command again once nothing else changes the files",
		"a file cannot be copied as it was listed: %v", err)
}

// layout lists what the work folder is to hold.
func layout(folders []folder) []filetree.Entry {
	all := []filetree.Entry{{Path: copiesDir, Kind: filetree.Dir}}
	for _, f := range folders {
		for dir := f.place; dir != "." && dir != copiesDir; dir = path.Dir(dir) {
			all = append(all, filetree.Entry{Path: dir, Kind: filetree.Dir})
		}
		for _, e := range f.entries {
			e.Path = f.place + "/" + e.Path
			all = append(all, e)
		}
	}
	filetree.Sort(all)
	return all
}

// send uploads how the folders differ from what the sandbox has, and reports
// whether they do. Files go in an archive: the daemon takes no symlinks, and expands a $ in a name.
func (box *sandbox) send(ctx context.Context, folders []folder) (sent bool, err error) {
	changes := filetree.Diff(box.staged, layout(folders))
	if len(changes) == 0 {
		return false, nil
	}
	var stale strings.Builder
	for _, c := range changes {
		if c.Before.Kind != "" {
			stale.WriteString(c.Before.Path + "\x00")
		}
	}
	if err := box.put(ctx, "stale", strings.NewReader(stale.String())); err != nil {
		return false, err
	}
	from, to := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := pack(to, changes, folders)
		_ = to.CloseWithError(err)
		packed <- err
	}()
	err = box.put(ctx, "files", from)
	_ = from.Close()
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return false, changedMeanwhile(packErr)
	}
	return true, err
}

func pack(to io.Writer, changes []filetree.Change, folders []folder) (err error) {
	archive, now := tar.NewWriter(to), time.Now()
	for i := 0; i < len(changes) && err == nil; i++ {
		e := changes[i].After
		header := &tar.Header{Name: e.Path, Mode: 0o755, ModTime: now, Format: tar.FormatGNU}
		switch e.Kind {
		case filetree.Dir:
			header.Typeflag = tar.TypeDir
			err = archive.WriteHeader(header)
		case filetree.Link:
			header.Typeflag, header.Linkname = tar.TypeSymlink, e.Sum
			err = archive.WriteHeader(header)
		case filetree.File:
			f := folders[slices.IndexFunc(folders, func(f folder) bool { return strings.HasPrefix(e.Path, f.place+"/") })]
			err = f.packFile(archive, header, e)
		}
	}
	if err != nil {
		return err
	}
	return archive.Close()
}

func (f folder) packFile(archive *tar.Writer, header *tar.Header, e filetree.Entry) error {
	e.Path = e.Path[len(f.place)+1:]
	header.Typeflag, header.Mode, header.Size = tar.TypeReg, int64(e.Mode), e.Size
	var content io.Reader
	if f.held != nil {
		content = f.held.open(e.Path, e.Size)
	} else {
		file, err := f.Open(e.Path)
		if err != nil {
			return err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil {
			header.ModTime = info.ModTime() // make goes by it
		}
		content = file
	}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	return filetree.Copy(archive, content, e)
}

// unpack makes the work folder what send has sent.
func (box *sandbox) unpack(ctx context.Context) error {
	if box.natives != nil {
		return box.do(ctx, unpackScript)
	}
	var names strings.Builder
	if err := box.ask(ctx, setUpScript+unpackScript, &names, 32<<10); err != nil {
		return err
	}
	box.natives = strings.Fields(names.String())
	if len(box.natives) == 0 {
		return garbled("the container has no /proc")
	}
	return nil
}
