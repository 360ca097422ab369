package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Mount is the only place where cgroups are looked for.
const Mount = "/sys/fs/cgroup"

var errNone = errors.New("no cgroup v2 is delegated to this process")

// find returns the cgroup that is the caller's to divide, and the runs in it.
func find() (dir string, runs []string, err error) {
	leaf, ok := leafOf(read("/proc/self/cgroup"))
	if !ok {
		return "", nil, errNone
	}
	leaf = Mount + leaf
	var fs unix.Statfs_t
	dir = path.Dir(leaf)
	if unix.Statfs(dir, &fs) != nil || fs.Type != unix.CGROUP2_SUPER_MAGIC || !delegated(dir) {
		return "", nil, errNone
	}
	// The mount may be that of another cgroup namespace, where names mean other things.
	if !slices.Contains(strings.Fields(read(leaf+"/cgroup.procs")), strconv.Itoa(os.Getpid())) {
		return "", nil, errNone
	}
	for _, file := range []string{"memory.max", "memory.high", "memory.swap.max", "pids.max", "cpu.max", "io.max"} {
		if limit := read(leaf + "/" + file); limit != "" && !strings.HasPrefix(limit, "max") {
			return "", nil, fmt.Errorf("a run would escape the %s of %s", file, leaf)
		}
	}
	if scope := read("/proc/sys/kernel/yama/ptrace_scope"); scope > "1" {
		return "", nil, errors.New("with kernel.yama.ptrace_scope at " + scope +
			", a command cannot be held while it is put in a cgroup")
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case !entry.IsDir() || name == path.Base(leaf) || name == ".control": // systemd's, for ExecReload and the like
		case strings.HasPrefix(name, prefix):
			runs = append(runs, dir+"/"+name)
		default:
			return "", nil, fmt.Errorf("another program divides %s", dir)
		}
	}
	return dir, runs, err
}

// leafOf returns the caller's cgroup, unless its name shows that the one above
// is not the caller's. That settles it on most hosts.
func leafOf(memberships string) (leaf string, ok bool) {
	_, leaf, _ = strings.Cut("\n"+memberships, "\n0::")
	// A user owns the slices of their session, but it is systemd that divides them.
	isUnit := slices.Contains([]string{".scope", ".service", ".slice"}, path.Ext(leaf))
	if isUnit || path.Ext(path.Dir(leaf)) == ".slice" {
		return leaf, false
	}
	return leaf, len(leaf) > 1 && leaf == path.Clean(leaf) && !strings.HasPrefix(path.Base(leaf), prefix)
}

// delegated goes by the owner. Root owns every cgroup, so it needs systemd's mark.
func delegated(dir string) bool {
	var stat unix.Stat_t
	if unix.Stat(dir, &stat) != nil || int(stat.Uid) != os.Geteuid() {
		return false
	}
	return stat.Uid != 0 || slices.ContainsFunc([]string{"trusted.delegate", "user.delegate"}, func(name string) bool {
		value := make([]byte, 1)
		n, _ := unix.Getxattr(dir, name, value)
		return n == 1 && value[0] == '1'
	})
}

// read returns "" for a file that cannot be read.
func read(file string) string {
	data, _ := os.ReadFile(file)
	return strings.TrimSpace(string(data))
}
