package spread

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A Spread is the places in which Landlock lets one run read files. A nil one has all.
type Spread struct {
	dirs map[string]*directory
	// trees has the mounts with a rule of their own. The value is the inode of one that can be replaced, and else zero.
	trees map[string]uint64
	// hiddenDirs are the trees that a grant in place can open.
	hiddenDirs []string
	spares     []string
	// partial is set if a hidden place lies in a directory that was left whole.
	partial bool
}

// A directory is one that is spread. It need not exist.
type directory struct {
	// hidden has the names of the hidden places in it.
	hidden []string
	// names and inodes are those of the entries that got a rule.
	names  []string
	inodes map[uint64]bool
}

// Options say what a run may do besides what its rules allow at the start.
type Options struct {
	// Whole lists directories that must not be spread, as the command finds other files there than the host has now.
	Whole []string
	// Asks is set if a hidden directory can be granted in place.
	Asks bool
}

// New lists the directories above the hidden places. It returns nil if Landlock can guard none.
func New(rules *access.Rules, options Options) *Spread {
	s := &Spread{dirs: map[string]*directory{}, trees: map[string]uint64{}}
	for _, hidden := range guardable(rules) {
		if paths.WithinAny(hidden, options.Whole) {
			s.partial = true
		} else if !isSystemsAffair(rules, hidden) {
			s.spreadAbove(hidden)
		}
	}
	if len(s.dirs) == 0 {
		return nil
	}
	var lister lister
	for path, dir := range s.dirs {
		if !rules.At(path).ShowsHost() || rules.FoundAbsent(path) {
			continue
		}
		s.list(rules, path, dir, &lister)
		// No entry of it could keep a rule, and so no program in it could ever run.
		if len(dir.names) == 0 && hidesItsNames(path) || losesRules(path) {
			options.Whole = append(slices.Clip(options.Whole), path)
			return New(rules, options)
		}
	}
	for _, node := range rules.Nodes[1:] {
		s.addTree(rules, node, options.Asks)
	}
	for _, path := range options.Whole {
		s.trees[path] = 0
	}
	return s
}

// Partial reports whether some hidden place that is in no writable one has only its cover.
func (s *Spread) Partial() bool { return s == nil || s.partial }

// guardable returns the hidden places and the symlinks that stand for them, less those in a writable place.
// There the command must read whatever it makes.
func guardable(rules *access.Rules) (hidden []string) {
	for _, node := range rules.Nodes {
		if !node.Read && node.Outer.ShowsHost() {
			hidden = append(hidden, node.Path)
		}
	}
	hidden = append(hidden, rules.LinksToHidden()...)
	return slices.DeleteFunc(hidden, func(path string) bool { return isInWritable(rules, path) })
}

func isInWritable(rules *access.Rules, path string) bool {
	for dir := path; dir != "/"; {
		dir = rules.Root(paths.Parent(dir))
		if around := rules.At(dir); around.Write || around.Store != access.Host {
			return true
		}
	}
	return false
}

// hidesItsNames reports whether a directory, as /home is on some shared hosts, can be entered and not listed.
func hidesItsNames(dir string) bool {
	return unix.Access(dir, unix.R_OK) != nil && unix.Access(dir+"/.", unix.X_OK) == nil
}

// losesRules is true on 9p, as for Windows' drives under WSL, where each lookup makes a new inode.
func losesRules(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Type == unix.V9FS_MAGIC
}

// isSystemsAffair reports whether a place such as /etc/shadow is another user's, who keeps it from this one anyway.
// To spread /etc for it would cost more than all the rest.
func isSystemsAffair(rules *access.Rules, path string) bool {
	if paths.Within(path, rules.Home) || os.Geteuid() == 0 {
		return false
	}
	dir := paths.Parent(path)
	for rules.FoundAbsent(dir) {
		dir = paths.Parent(dir)
	}
	if unix.Access(dir, unix.W_OK) == nil {
		return false
	}
	return unix.Access(path, unix.R_OK) != nil && unix.Access(path, unix.X_OK) != nil
}

func (s *Spread) spreadAbove(hidden string) {
	for path := hidden; path != "/" && s.dirs[paths.Parent(path)] == nil; {
		path = paths.Parent(path)
		s.dirs[path] = &directory{}
	}
	dir := s.dirs[paths.Parent(hidden)]
	dir.hidden = append(dir.hidden, filepath.Base(hidden))
}

func (s *Spread) list(rules *access.Rules, path string, dir *directory, lister *lister) {
	dir.inodes = map[uint64]bool{}
	prefix := strings.TrimSuffix(path, "/") + "/"
	for name, inode := range lister.entries(path) {
		// The file system may ignore case.
		isHidden := slices.ContainsFunc(dir.hidden, func(hidden string) bool { return strings.EqualFold(name, hidden) })
		entry := prefix + name
		if !isHidden && s.dirs[entry] == nil && rules.At(entry).ShowsHost() {
			dir.names = append(dir.names, name)
			dir.inodes[inode] = true
		}
	}
}

// addTree gives a node a rule if that of the entry above it may not reach its files.
func (s *Spread) addTree(rules *access.Rules, node access.Node, asks bool) {
	if s.dirs[node.Path] != nil {
		return
	}
	switch {
	case !node.Read:
		// A cover goes only with a directory that is empty, and the next one of that name has no rule.
		if stamp := hiddenStamp(node, asks); stamp.Is(unix.S_IFDIR) {
			s.trees[node.Path] = stamp.Inode
			s.hiddenDirs = append(s.hiddenDirs, node.Path)
		}
	case rules.Entry(node.Path):
		if inode := paths.StampOf(node.Path).Inode; inode != 0 {
			s.trees[node.Path] = inode
		}
	case node.Write || node.Store != access.Host || !node.Outer.ShowsHost():
		s.trees[node.Path] = 0
	}
}

// hiddenStamp is zero unless a hidden place can be granted in place.
func hiddenStamp(node access.Node, asks bool) paths.Stamp {
	if !asks || node.Rule == cordon.RuleSealed {
		return paths.Stamp{}
	}
	return paths.StampOf(node.Path)
}

// Rules returns what Landlock is to allow.
func (s *Spread) Rules() landlock.FileReads {
	reads := landlock.FileReads{OnHost: slices.Concat(s.hiddenDirs, s.spares), InView: slices.Collect(maps.Keys(s.trees))}
	for path, dir := range s.dirs {
		if len(dir.names) > 0 {
			reads.Entries = append(reads.Entries, landlock.Entries{Dir: path, Names: dir.names})
		}
	}
	return reads
}
