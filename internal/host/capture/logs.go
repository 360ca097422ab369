package capture

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
)

const (
	// maxListed is how many logs a result lists, and listedBytes how much of each.
	maxListed   = 16
	listedBytes = 2 << 10
	// maxSearched is how many names are looked at to find them.
	maxSearched = 20000
)

// FileEnd returns at most the last limit bytes of a text, with no part of a character at either end.
func FileEnd(text string, limit int64) string {
	start := int(max(int64(len(text))-limit, 0))
	// A file that is still being written may stop in the middle of one.
	for i := len(text) - 1; i >= max(len(text)-utf8.UTFMax+1, 0); i-- {
		if !utf8.FullRuneInString(text[i:]) {
			text, start = text[:i], min(start, i)
			break
		}
	}
	for i := start - 1; i >= max(start-utf8.UTFMax+1, 0); i-- {
		if _, size := utf8.DecodeRuneInString(text[i:]); i+size > start {
			return text[i+size:]
		}
	}
	return text[start:]
}

// TailFile reads the end of a regular file below dir, and follows no symlink to it.
func TailFile(dir, name string, limit int64) (cordon.Log, error) {
	file, err := paths.OpenNoLinks(filepath.Join(dir, name))
	if err != nil {
		return cordon.Log{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return cordon.Log{}, errors.Join(err, fmt.Errorf("%s is not a regular file", name))
	}
	// A little more, to see whether the first byte is inside a character.
	data := make([]byte, min(info.Size(), limit+utf8.UTFMax))
	n, err := file.ReadAt(data, info.Size()-int64(len(data)))
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return cordon.Log{Path: name, Size: info.Size(), Tail: FileEnd(string(data[:n]), limit)}, err
}

// isLog is true for app.log, app.log.1 and any file in a directory named log or logs.
func isLog(path string) bool {
	path = strings.ToLower(path)
	folder := filepath.Base(filepath.Dir(path))
	return strings.HasSuffix(strings.TrimRight(path, ".0123456789"), ".log") || folder == "log" || folder == "logs"
}

// ListLogs returns the log files in a directory, those nearest to the top first, and counts the rest.
func ListLogs(dir string) (found []cordon.Log, omitted int) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, 0
	}
	defer root.Close()
	for folders, searched := []string{"."}, 0; len(folders) > 0 && searched < maxSearched; folders = folders[1:] {
		entries, _ := fs.ReadDir(root.FS(), folders[0])
		for _, entry := range entries {
			path := filepath.Join(folders[0], entry.Name())
			searched++
			if entry.IsDir() && entry.Name() != ".git" && entry.Name() != "node_modules" {
				folders = append(folders, path)
			}
			if !entry.Type().IsRegular() || !isLog(path) {
				continue
			}
			if len(found) == maxListed {
				omitted++
			} else if log, err := TailFile(dir, path, listedBytes); err == nil {
				found = append(found, log)
			}
		}
	}
	return found, omitted
}
