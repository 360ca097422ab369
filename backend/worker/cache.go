package worker

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

const (
	maxCache = 2 << 30
	// block is what even the smallest file costs.
	block = 4 << 10
)

// A cache keeps contents under their SHA-256, and drops those unused for longest.
// It verifies them going in, and its users verify them coming out.
type cache struct {
	dir  string
	most int64

	mu   sync.Mutex
	size int64
}

func openCache(dir string, most int64) (*cache, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	c := &cache{dir: dir, most: most}
	c.trim(most)
	return c, nil
}

// A tenantCache is one tenant's part of a cache. To know a SHA-256 is not to own the content.
type tenantCache struct {
	*cache
	prefix string
}

func (c *cache) of(tenant string) tenantCache {
	if tenant == "" {
		return tenantCache{c, ""}
	}
	return tenantCache{c, digest(tenant) + "-"}
}

// use reports whether it had the content, and take took it.
func (c tenantCache) use(e filetree.Entry, take func(io.Reader) error) bool {
	name := filepath.Join(c.dir, c.prefix+e.Sum)
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	_ = os.Chtimes(name, time.Time{}, time.Now()) // at worst it goes early
	return take(file) == nil
}

// add reads one content, and hands it to take before it can be dropped.
func (c tenantCache) add(e filetree.Entry, from io.Reader, take func(io.ReaderAt) error) error {
	file, err := os.CreateTemp(c.dir, "new-")
	if err != nil {
		return err
	}
	err = filetree.Copy(file, from, e)
	if err == nil {
		err = take(file)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	if err := os.Rename(file.Name(), filepath.Join(c.dir, c.prefix+e.Sum)); err != nil {
		_ = os.Remove(file.Name()) // or trim has, or will
		return nil                 // the content was taken, and only the cache lacks it
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.size += max(e.Size, block)
	if c.size > c.most {
		c.trim(c.most / 4 * 3)
	}
	return nil
}

// trim counts anew, as another worker may share the folder.
func (c *cache) trim(to int64) {
	entries, _ := os.ReadDir(c.dir)
	var files []fs.FileInfo
	c.size = 0
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
			c.size += max(info.Size(), block)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, info := range files {
		if c.size <= to {
			return
		}
		if err := os.Remove(filepath.Join(c.dir, info.Name())); err == nil {
			c.size -= max(info.Size(), block)
		}
	}
}
