package opensandbox

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

type fileInfo struct {
	Path     string    `json:"path"`
	Type     string    `json:"type"`
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified_at"`
	// Created is when its status last changed, which is all that every file system has.
	Created time.Time `json:"created_at"`
	Owner   string    `json:"owner"`
	Group   string    `json:"group"`
	Mode    int       `json:"mode"`
}

const (
	printInfo  = ` -printf '%p\0%y\0%s\0%T@\0%C@\0%u\0%g\0%m\0'`
	infoFields = 8
	// walk looks below the folder $1, and passes by those that cannot be read.
	walk = `ls -f "$1/" >/dev/null
find "$1/" -ignore_readdir_race -mindepth 1 -maxdepth "$2" \( -type d ! \( -readable -executable \) -prune -o -true \)`
)

// A listing may be written to after a run that was cancelled has returned.
type listing struct {
	sync.Mutex
	data bytes.Buffer
}

func (l *listing) Write(data []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.data.Write(data)
}

func (c *call) findFiles(name, text string, args ...string) ([]fileInfo, error) {
	var out listing
	if err := c.do(script{name: name, text: text + printInfo, args: args, stdout: &out}); err != nil {
		return nil, err
	}
	out.Lock()
	defer out.Unlock()
	files := []fileInfo{}
	for f := range slices.Chunk(strings.Split(out.data.String(), "\x00"), infoFields) {
		if len(f) == infoFields {
			size, _ := strconv.ParseInt(f[2], 10, 64)
			mode, _ := strconv.Atoi(f[7])
			kind := cmp.Or(map[string]string{"f": "file", "d": "directory", "l": "symlink"}[f[1]], "other")
			files = append(files, fileInfo{
				Path:     path.Clean(f[0]),
				Type:     kind,
				Size:     size,
				Modified: timeOf(f[3]),
				Created:  timeOf(f[4]),
				Owner:    f[5],
				Group:    f[6],
				Mode:     mode,
			})
		}
	}
	return files, nil
}

// timeOf reads seconds with a fraction, and keeps to the years that JSON can have.
func timeOf(text string) time.Time {
	seconds, _ := strconv.ParseFloat(text, 64)
	return time.UnixMicro(int64(min(max(seconds, 0), 2e11) * 1e6)).UTC()
}

// inTreeOrder puts what is in a folder right after it.
func inTreeOrder(files []fileInfo) []fileInfo {
	slices.SortFunc(files, func(a, b fileInfo) int {
		return strings.Compare(strings.ReplaceAll(a.Path, "/", "\x00"), strings.ReplaceAll(b.Path, "/", "\x00"))
	})
	return files
}

func describeFiles(c *call) error {
	names := c.query["path"]
	paths, err := c.box.paths(names)
	if err != nil {
		return err
	} else if len(paths) == 0 {
		return c.answer(http.StatusOK, struct{}{})
	}
	if i := slices.Index(paths, c.box.root); i >= 0 {
		paths[i] += "/" // the folder, and not the link to it
	}
	files, err := c.findFiles("info", `find "$@" -maxdepth 0`, paths...)
	if err != nil {
		return err
	} else if len(files) != len(names) {
		return errors.New("find did not describe each path once")
	}
	byName := map[string]fileInfo{}
	for i, name := range names {
		byName[name] = files[i]
	}
	return c.answer(http.StatusOK, byName)
}

func listFolder(c *call) error {
	dir, pathErr := c.box.path(c.query.Get("path"))
	depth, depthErr := c.number("depth", 1, 0)
	if err := cmp.Or(pathErr, depthErr); err != nil {
		return err
	}
	files, err := c.findFiles("list", walk, strings.TrimRight(dir, "/"), strconv.Itoa(min(depth, math.MaxInt32)))
	if err != nil {
		return err
	}
	return c.answer(http.StatusOK, inTreeOrder(files))
}

// search takes a pattern with no slash for one of a name at any depth.
func search(c *call) error {
	dir, err := c.box.path(c.query.Get("path"))
	if err != nil {
		return err
	}
	text := cmp.Or(c.query.Get("pattern"), "**")
	if _, err := path.Match(text, ""); err != nil || len(text) > 1024 || strings.ContainsAny(text, "{\x00") {
		return invalid("%.200q is not a pattern of *, **, ? and [ ]", text)
	}
	pattern := strings.Split(text, "/")
	if len(pattern) == 1 {
		pattern = []string{"**", text}
	}
	files, err := c.findFiles("search", walk+` ! -type d -name "$3"`, strings.TrimRight(dir, "/"),
		strconv.Itoa(math.MaxInt32), pattern[len(pattern)-1])
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(f fileInfo) bool {
		below := strings.TrimPrefix(f.Path[len(path.Clean(dir)):], "/")
		return !matches(pattern, strings.Split(below, "/"))
	})
	return c.answer(http.StatusOK, inTreeOrder(files))
}

// matches compares name by name, where ** stands for any number of them.
func matches(pattern, names []string) bool {
	// reached[i] says that the pattern so far can stand for the first i names.
	reached := append([]bool{true}, make([]bool, len(names))...)
	for _, want := range pattern {
		next := make([]bool, len(reached))
		for i := range reached {
			if want == "**" {
				next[i] = reached[i] || i > 0 && next[i-1]
			} else if i > 0 && reached[i-1] {
				next[i], _ = path.Match(strings.ReplaceAll(want, "[!", "[^"), names[i-1])
			}
		}
		reached = next
	}
	return reached[len(names)]
}
