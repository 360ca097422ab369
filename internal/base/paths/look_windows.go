package paths

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/windows"
)

func lookOnDrive(path string) (found entry) {
	if len(path) == len("C:/") {
		if top, err := os.Open(path); err == nil {
			defer top.Close()
			if final, err := Final(windows.Handle(top.Fd())); err == nil && fold(final) != fold(path) {
				found.target = final // a drive made by subst, or a mapped share
			}
		}
		return found
	}
	name, err := Long(path)
	if err != nil || strings.ContainsAny(path, `*?<>"`) { // which the search would take for wildcards
		return found
	}
	var data windows.Win32finddata
	search, err := windows.FindFirstFile(name, &data)
	if err != nil {
		return found
	}
	_ = windows.FindClose(search) // it holds nothing
	found.name = windows.UTF16ToString(data.FileName[:])
	if data.FileAttributes&windows.FILE_ATTRIBUTE_REPARSE_POINT != 0 {
		found.target, _ = os.Readlink(path) // fails for the kinds that are no links
	}
	return found
}

// Long returns a path in the form in which Windows takes it at any length.
func Long(path string) (*uint16, error) {
	full, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if OnDrive(full) {
		full = `\\?\` + full
	}
	return windows.UTF16PtrFromString(full)
}

// Final returns the path that an open file really has.
func Final(file windows.Handle) (string, error) {
	name := make([]uint16, windows.MAX_LONG_PATH+1)
	if _, err := windows.GetFinalPathNameByHandle(file, &name[0], uint32(len(name)), 0); err != nil {
		return "", err
	}
	final := windows.UTF16ToString(name)
	if share, ok := strings.CutPrefix(final, `\\?\UNC\`); ok {
		final = `\\` + share
	}
	return driveClean(final), nil
}

// OpenNoLinks opens a file to read it, unless a link leads to it.
func OpenNoLinks(path string) (*os.File, error) {
	if !OnDrive(path) || Key(Canonical(path)) != Key(path) {
		return nil, &fs.PathError{Op: "open", Path: path, Err: windows.ERROR_CANT_RESOLVE_FILENAME}
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	// A link may have come since.
	if final, err := Final(windows.Handle(file.Fd())); err != nil || Key(final) != Key(path) {
		_ = file.Close()
		return nil, &fs.PathError{Op: "open", Path: path, Err: windows.ERROR_CANT_RESOLVE_FILENAME}
	}
	return file, nil
}
