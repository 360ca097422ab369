package filetree

import "os"

// hardLinks has the files that are to be built under several names. Each is open once it has its first.
type hardLinks map[linkedFile]*os.File

type linkedFile struct {
	inode uint64
	sum   string
	mode  os.FileMode
}

// maxLinked bounds the files that are kept open. Any others get a copy under each name.
const maxLinked = 10_000

func linkedFileOf(e Entry) linkedFile { return linkedFile{e.Inode, e.Sum, e.Mode} }

func linksOf(changes []Change, undo bool) hardLinks {
	var links hardLinks
	seen := map[linkedFile]bool{}
	for _, c := range changes {
		e := c.After
		if undo {
			e = c.Before
		}
		if e.Kind != File || e.Inode == 0 || len(links) >= maxLinked {
			continue
		}
		if links == nil {
			links = hardLinks{}
		}
		if seen[linkedFileOf(e)] {
			links[linkedFileOf(e)] = nil
		}
		seen[linkedFileOf(e)] = true
	}
	return links
}

// note is for a file that has just been built.
func (l hardLinks) note(dir Directory, name string, e Entry) {
	if first, wanted := l[linkedFileOf(e)]; wanted && first == nil {
		l[linkedFileOf(e)], _ = dir.OpenRegular(name) // or else its other names get copies
	}
}

// link reports whether it has made the name, for a file that was built under another.
func (l hardLinks) link(dir Directory, name string, e Entry) bool {
	first := l[linkedFileOf(e)]
	return first != nil && linkOpenFile(first, dir, name) == nil
}

func (l hardLinks) close() {
	for _, file := range l {
		_ = file.Close() // it may be nil
	}
	clear(l)
}
