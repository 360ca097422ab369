package rules

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

const maxFile = 4 << 20

// unreadable stops the command, since the file may have had a rule against it.
func unreadable(path string, err error) error {
	return fmt.Errorf("the rules for commands in %s cannot be read: %w; a person must fix or move that file", path, err)
}

func missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// load hands a file's text to parse, unless the file is missing or blank.
func load(path string, parse func(text []byte) error) error {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if missing(err) {
		return nil
	}
	if err != nil {
		return unreadable(path, err)
	}
	defer file.Close()
	data, err := paths.ReadRegular(file, maxFile)
	text := textfmt.Decode(data)
	if err == nil && len(bytes.TrimSpace(text)) > 0 {
		err = parse(text)
	}
	if err != nil {
		return unreadable(path, err)
	}
	return nil
}

func loadJSON(path string, into any) error {
	return load(path, func(text []byte) error { return decodeJSON(text, into) })
}

// decodeJSON takes comments and trailing commas, and text that has only comments.
func decodeJSON(text []byte, into any) error {
	standard, err := hujson.Standardize(slices.Concat(text, []byte("\n")))
	if err == nil {
		return json.Unmarshal(standard, into)
	}
	_, notOnlyComments := hujson.Parse(slices.Concat(text, []byte("\n{}")))
	if notOnlyComments != nil {
		return err
	}
	return nil
}

func loadTOML(path string, into any) error {
	return load(path, func(text []byte) error { return toml.Unmarshal(text, into) })
}

// filesIn lists a folder's files with this ending. The folder need not exist.
func filesIn(dir, ending string) (files []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !missing(err) {
		return nil, unreadable(dir, err)
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ending) && !entry.IsDir() {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	return files, nil
}

// fromRepository lists the folders from the top of dir's repository down to dir, or just dir outside one.
func fromRepository(dir string) []string {
	dirs := []string{dir}
	for !paths.Exists(filepath.Join(dirs[0], ".git")) {
		parent := filepath.Dir(dirs[0])
		if parent == dirs[0] {
			return []string{dir}
		}
		dirs = slices.Insert(dirs, 0, parent)
	}
	return dirs
}

// systemDir is where an administrator keeps an agent's settings on this system.
func systemDir(linux, macOS, windows string) string {
	switch runtime.GOOS {
	case "darwin":
		return macOS
	case "windows":
		return windows
	}
	return linux
}

// stringsOf reads a value that is one string, or a list of them.
func stringsOf(value any) (all []string) {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for _, item := range items {
		text, isText := item.(string)
		if isText {
			all = append(all, text)
		}
	}
	return all
}
