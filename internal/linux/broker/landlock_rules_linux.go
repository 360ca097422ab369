package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// tiedRules has, by path, the inode that each of Landlock's rules is tied to.
type tiedRules map[string]uint64

func tie(list []string) tiedRules {
	rules := tiedRules{}
	for _, path := range list {
		rules[path] = paths.StampOf(path).Inode
	}
	return rules
}

// names reports whether a path got a rule, whatever file has it now.
func (rules tiedRules) names(path string) bool { return rules[path] != 0 }

// reach reports whether the nearest rule at or above a path still has the file that it was made for.
func (rules tiedRules) reach(path string) bool {
	for ; ; path = paths.Parent(path) {
		if inode := rules[path]; inode != 0 {
			return paths.StampOf(path).Inode == inode
		}
		if path == "/" {
			return false
		}
	}
}

// reachByInode is reach that, like Landlock, lets a rule follow a file that is renamed or linked.
func (rules tiedRules) reachByInode(path string) bool {
	if rules.reach(path) {
		return true
	}
	for ; path != "/"; path = paths.Parent(path) {
		if rules.tiedTo(path) {
			return true
		}
	}
	return false
}

// tiedTo reports whether a file or directory got a rule under any name.
func (rules tiedRules) tiedTo(path string) bool {
	inode := paths.StampOf(path).Inode
	for name, tied := range rules {
		if tied == inode && deviceNear(name) == deviceNear(path) {
			return true
		}
	}
	return false
}

// deviceNear returns the device of a path, or of the nearest directory above it that is still there.
func deviceNear(path string) uint64 {
	var stat unix.Stat_t
	for unix.Lstat(path, &stat) != nil && path != "/" {
		path = paths.Parent(path)
	}
	return stat.Dev
}
