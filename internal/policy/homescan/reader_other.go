//go:build !unix

package homescan

import "os"

// A reader lists directories. Here modes do not say who can read, so nothing counts as private.
type reader struct{}

type openDir struct{ *os.File }

func (*reader) open(path string) (openDir, bool) {
	file, err := os.Open(path)
	return openDir{file}, err == nil
}

func (d openDir) close() { _ = d.Close() }

func (*reader) names(d openDir, limit int) []string {
	names, _ := d.Readdirnames(limit)
	return names
}

func (d openDir) lstat(name string) (info, bool) { return lstat(d.Name() + "/" + name) }

func lstat(path string) (info, bool) {
	stat, err := os.Lstat(path)
	if err != nil {
		return info{}, false
	}
	return info{mode: stat.Mode() | 0o555, own: true, empty: stat.Size() == 0}, true
}
