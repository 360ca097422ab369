package preview

import (
	"context"
	"io/fs"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

// survey lists the real directories alongside a run on an overlay, the shallow ones first. Nothing waits for it:
// where it comes too late for a directory that changes, the changes there count as conflicts.
func (b *baseline) survey(ctx context.Context, roots []string) {
	const (
		// After this many names it pauses once, so that a short run in a large workspace pays nothing for it.
		firstNames = 1000
		pause      = 100 * time.Millisecond
	)
	var queue []filetree.Location
	for i := range roots {
		queue = append(queue, filetree.Location{Root: i, Path: "."})
	}
	for names := 0; len(queue) > 0 && names < maxNames && ctx.Err() == nil; queue = queue[1:] {
		at := queue[0]
		info, entries, err := readDir(roots[at.Root] + "/" + at.Path)
		if err != nil {
			continue
		}
		l := listing{info: info, names: make([]string, len(entries))}
		for i, entry := range entries {
			l.names[i] = entry.Name()
			if entry.IsDir() {
				queue = append(queue, at.Child(entry.Name()))
			}
		}
		slices.Sort(l.names)
		if !b.changed(info) {
			b.add(at, l)
		}
		if names < firstNames && names+len(entries) >= firstNames {
			time.Sleep(pause)
		}
		names += len(entries)
	}
}

// readDir follows no symlink. info is taken last, so it shows any change during the reading.
func readDir(path string) (info fs.FileInfo, entries []fs.DirEntry, err error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags:   unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, nil, err
	}
	dir := os.NewFile(uintptr(fd), path)
	defer dir.Close()
	entries, err = dir.ReadDir(-1)
	if err != nil {
		return nil, nil, err
	}
	info, err = dir.Stat()
	return info, entries, err
}
