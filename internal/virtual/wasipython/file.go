package wasipython

import (
	"io"

	wasi "github.com/tetratelabs/wazero/experimental/sys"
	"github.com/tetratelabs/wazero/sys"

	"github.com/cordon-run/cordon/internal/virtual/vfs"
	"github.com/cordon-run/cordon/internal/virtual/vlink"
)

// file is an open file as wazero wants it.
type file struct {
	wasi.UnimplementedFile
	files   *files
	name    string
	file    *vlink.File
	appends bool
	// unread is the rest of a folder, once listed is set.
	unread []vfs.Info
	listed bool
}

func (f *file) Stat() (sys.Stat_t, wasi.Errno) { return stat(f.file.Stat()) }
func (f *file) IsAppend() bool                 { return f.appends }
func (f *file) Truncate(size int64) wasi.Errno { return errno(f.file.Truncate(size)) }
func (f *file) Close() wasi.Errno              { return errno(f.file.Close()) }

func (f *file) Utimens(accessed, modified int64) wasi.Errno {
	return f.files.Utimens(f.name, accessed, modified)
}

func (f *file) SetAppend(on bool) wasi.Errno {
	if on != f.appends {
		return wasi.ENOTSUP
	}
	return 0
}

func (f *file) Ino() (sys.Inode, wasi.Errno) {
	info, failure := f.Stat()
	return info.Ino, failure
}

func (f *file) IsDir() (bool, wasi.Errno) {
	info, failure := f.Stat()
	return info.Mode.IsDir(), failure
}

func counted(n int, err error) (int, wasi.Errno) { return n, errno(err) }

func (f *file) Read(data []byte) (int, wasi.Errno)  { return counted(f.file.Read(data)) }
func (f *file) Write(data []byte) (int, wasi.Errno) { return counted(f.file.Write(data)) }

func (f *file) Pread(data []byte, offset int64) (int, wasi.Errno) {
	return counted(f.file.ReadAt(data, offset))
}

func (f *file) Pwrite(data []byte, offset int64) (int, wasi.Errno) {
	return counted(f.file.WriteAt(data, offset))
}

// position keeps go vet from asking Seek for the signature of [io.Seeker].
type position = int64

func (f *file) Seek(offset position, whence int) (int64, wasi.Errno) {
	if offset == 0 && whence == io.SeekStart {
		f.listed = false
	}
	offset, err := f.file.Seek(offset, whence)
	return offset, errno(err)
}

func (f *file) Readdir(n int) (entries []wasi.Dirent, _ wasi.Errno) {
	if !f.listed {
		infos, err := f.files.view.ReadDir(f.files.root + f.name)
		if err != nil {
			return nil, errno(err)
		}
		f.unread, f.listed = infos, true
	}
	if n <= 0 || n > len(f.unread) {
		n = len(f.unread)
	}
	for _, info := range f.unread[:n] {
		entries = append(entries, wasi.Dirent{Ino: info.NodeID, Name: info.Name(), Type: info.Mode().Type()})
	}
	f.unread = f.unread[n:]
	return entries, 0
}
