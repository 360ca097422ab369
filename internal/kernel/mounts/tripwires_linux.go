package mounts

import (
	"errors"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/fuse"
)

// Tripwires is a FUSE file system that serves as a view's root directory, and as its covers.
// Unless the plan has an empty root, what the host has in its own root is mounted in it under the same names.
type Tripwires struct {
	// Nodes are what its server must have from the start, with a directory before what is in it.
	Nodes []Node
	// Capacity is that of the host's root.
	Capacity unix.Statfs_t

	mount int
	// mirrored are the names that get the host's file.
	mirrored []string
	masked   []string
	// ownDirs counts the directories that were given to one cover each. The first plannedDirs are among the Nodes.
	ownDirs, plannedDirs int
}

// A Node is a file of [Tripwires].
type Node struct {
	// Path starts at the root, for which it is "/".
	Path string
	Mode uint32
	// Link is a symlink's target.
	Link string
	Role Role
}

// A Role says what it means that a command uses a node.
type Role uint8

// The roles.
const (
	// Plain means nothing.
	Plain Role = iota
	// Cover stands for files of the host that are kept from the command.
	Cover
	// Gate is the mount point of one of [Plan.Gates].
	Gate
	// Mask stands for one of [Plan.Masked]. These come in the same order.
	Mask
	// Store holds the covers, and is left out of listings.
	Store
)

const (
	store           = "/.cordon"
	sharedDirCover  = store + "/dir"
	sharedFileCover = store + "/file"
)

func ownDirCover(n int) string { return sharedDirCover + strconv.Itoa(n) }
func maskCover(n int) string   { return store + "/mask" + strconv.Itoa(n) }

// MountTripwires makes the file system for a plan. Its server must be started before [Build].
func MountTripwires(plan Plan, device int) (*Tripwires, error) {
	t := &Tripwires{masked: plan.Masked}
	if err := unix.Statfs("/", &t.Capacity); err != nil {
		return nil, err
	}
	if err := t.addRoot(plan); err != nil {
		return nil, err
	}
	t.addCovers(plan)
	var err error
	t.mount, err = newMount("fuse", readOnly, fuse.MountOptions(device)...)
	return t, err
}

func (t *Tripwires) addRoot(plan Plan) error {
	root := Node{Path: "/", Mode: unix.S_IFDIR | 0o755}
	if plan.EmptyRoot {
		root = Node{Path: "/", Mode: unix.S_IFDIR | 0o111, Role: Cover}
	}
	t.Nodes = append(t.Nodes, root)
	for _, path := range plan.Gates {
		t.Nodes = append(t.Nodes, Node{Path: path, Mode: unix.S_IFDIR, Role: Gate})
	}
	if plan.EmptyRoot {
		return nil
	}
	// A listing touches no other file system, which could hang or be mounted on demand.
	entries, err := os.ReadDir("/")
	for _, entry := range entries {
		path := "/" + entry.Name()
		if path != store && !slices.Contains(plan.Gates, path) {
			t.mirror(path, entry.Type())
		}
	}
	return err
}

func (t *Tripwires) mirror(path string, fileType os.FileMode) {
	node := Node{Path: path, Mode: unix.S_IFREG}
	switch fileType {
	case os.ModeSymlink:
		node.Mode = unix.S_IFLNK | 0o777
		node.Link, _ = os.Readlink(path) // if it has gone, this one leads nowhere
	case os.ModeDir:
		node.Mode = unix.S_IFDIR
	default:
	}
	t.Nodes = append(t.Nodes, node)
	if fileType != os.ModeSymlink && path != "/proc" {
		t.mirrored = append(t.mirrored, path)
	}
}

func (t *Tripwires) addCovers(plan Plan) {
	const dirMode, fileMode = unix.S_IFDIR | 0o111, unix.S_IFREG | 0o200
	t.Nodes = append(t.Nodes,
		Node{Path: store, Mode: dirMode, Role: Store},
		Node{Path: sharedDirCover, Mode: dirMode, Role: Cover},
		Node{Path: sharedFileCover, Mode: fileMode, Role: Cover},
	)
	for n := range plan.Masked {
		t.Nodes = append(t.Nodes, Node{Path: maskCover(n), Mode: unix.S_IFREG | 0o400, Role: Mask})
	}
	for _, step := range plan.Steps {
		if step.Kind == Hide && needsOwnCover(plan, step.Target) {
			t.plannedDirs++
			t.Nodes = append(t.Nodes, Node{Path: ownDirCover(t.plannedDirs), Mode: dirMode, Role: Cover})
		}
	}
}

// FileCovers returns the paths of the nodes that stand for hidden and masked files.
func (t *Tripwires) FileCovers() []string {
	covers := []string{sharedFileCover}
	for n := range t.masked {
		covers = append(covers, maskCover(n))
	}
	return covers
}

// covers reports whether a step's mount is a tripwire. t may be nil.
func (t *Tripwires) covers(step Step) bool {
	if t == nil {
		return false
	}
	showsCopy := step.Kind == Bind && step.Source != step.Target
	return step.Kind == Hide || showsCopy && slices.Contains(t.masked, step.Target)
}

// attachRoot makes it the view's root, which is then pivoted to. The caller is in /proc/self/fd.
func (v *View) attachRoot() error {
	t := v.tripwires
	v.Root = t.mount
	host, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(host)
	// Binds take the attributes of their sources.
	if err := setAttributes(host, readOnly); err != nil {
		return err
	}
	// Any directory that is not mirrored will do.
	if err := unix.MoveMount(v.Root, "", host, "dev", unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return err
	}
	// Until the kernel has asked who owns the root, it allows no mount point to be made there.
	if err := unix.Fstat(v.Root, &unix.Stat_t{}); err != nil {
		return err
	}
	t.prefetch("/")
	// That takes three requests.
	if len(t.masked)+t.plannedDirs > 3 {
		t.prefetch(store)
	}
	for _, path := range t.mirrored {
		err := t.bindMirrored(host, path)
		// Any other failure is for a name that is of no use outside either.
		if errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.ENOSPC) {
			return err
		}
	}
	return nil
}

// prefetch has the kernel learn of all names in a directory at once. It would otherwise ask for each.
func (t *Tripwires) prefetch(dir string) {
	fd, err := unix.Openat(t.mount, "."+dir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	_, _ = unix.Getdents(fd, make([]byte, 8<<10))
}

// bindMirrored names the source by a descriptor, as a path would set off an automount.
func (t *Tripwires) bindMirrored(host int, path string) error {
	source, err := open(host, path)
	if err != nil {
		return err
	}
	defer unix.Close(source)
	return unix.Mount(strconv.Itoa(source), strconv.Itoa(t.mount)+path, "", unix.MS_BIND|unix.MS_REC, "")
}

// coverWithTripwire is for a step of the plan. The caller is in /proc/self/fd.
func (v *View) coverWithTripwire(step Step) error {
	target, err := open(v.Root, step.Target)
	if absent(err) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unix.Close(target)
	node, err := v.nodeFor(step.Target, fileType(target))
	if err != nil {
		return err
	}
	return bind(strconv.Itoa(v.Root)+node, target)
}

// nodeFor returns the path of the node that covers a file of some type.
func (v *View) nodeFor(path string, fileType uint32) (string, error) {
	t := v.tripwires
	mask := slices.Index(t.masked, path)
	switch {
	case mask >= 0 && fileType == unix.S_IFREG:
		return maskCover(mask), nil
	case fileType != unix.S_IFDIR:
		return sharedFileCover, nil
	case !needsOwnCover(v.plan, path):
		return sharedDirCover, nil
	}
	t.ownDirs++
	node := ownDirCover(t.ownDirs)
	if t.ownDirs <= t.plannedDirs {
		return node, nil
	}
	return node, v.makePlaceholder(node, unix.S_IFDIR, "")
}

// cloneTripwire is [cover] for a view with tripwires.
func (v *View) cloneTripwire(path string) (int, error) {
	fd, err := open(unix.AT_FDCWD, path)
	if absent(err) {
		return none, nil
	}
	if err != nil {
		return none, err
	}
	defer unix.Close(fd)
	// On another thread, as the caller's may be among the host's mounts, from where this one cannot be cloned.
	mount := none
	done := make(chan struct{})
	go func() {
		defer close(done)
		var node string
		node, err = v.nodeFor(path, fileType(fd))
		if err == nil {
			mount, err = cloneIfThere(v.Root, node, readOnly)
		}
	}()
	<-done
	return mount, err
}
