package tripwire

import (
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/fuse"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
)

// firstDecoy is above the number of every real node. Decoys take no memory.
const firstDecoy = 1 << 40

// A node is a file of the tree.
type node struct {
	name, link string
	role       mounts.Role
	attr       fuse.Attr
	children   []*node
	// mask is the index of a masked file.
	mask uint32
}

// A tree has the nodes by number. None is ever forgotten.
type tree struct {
	nodes  []*node
	decoys uint64
	made   int64
}

func newTree(planned []mounts.Node) *tree {
	t := &tree{nodes: make([]*node, fuse.Root, len(planned)+fuse.Root), made: time.Now().Unix()}
	byPath := map[string]*node{}
	masks := uint32(0)
	for _, p := range planned {
		n := t.add(byPath[path.Dir(p.Path)], path.Base(p.Path), p.Mode, p.Link)
		n.role, n.mask = p.Role, masks
		byPath[p.Path] = n
		switch p.Role {
		case mounts.Mask:
			masks++
		case mounts.Plain:
			n.attr.User, n.attr.Group = 0, 0 // as the host's root directory is root's
		default:
		}
	}
	return t
}

// add makes a cover. parent is nil for the root.
func (t *tree) add(parent *node, name string, mode uint32, link string) *node {
	n := &node{name: name, link: link, role: mounts.Cover, attr: t.attrOf(uint64(len(t.nodes)), mode)}
	n.attr.Size = uint64(len(link))
	t.nodes = append(t.nodes, n)
	if parent != nil {
		parent.children = append(parent.children, n)
	}
	return n
}

func (t *tree) attrOf(number uint64, mode uint32) fuse.Attr {
	return fuse.Attr{
		Inode:    number,
		Accessed: t.made,
		Modified: t.made,
		Changed:  t.made,
		Mode:     mode,
		Links:    1,
		User:     uint32(os.Getuid()),
		Group:    uint32(os.Getgid()),
	}
}

// find returns nil for a decoy.
func (t *tree) find(number uint64) *node {
	if number >= uint64(len(t.nodes)) {
		return nil
	}
	return t.nodes[number]
}

// newDecoy returns a directory about which the kernel must ask again at each use.
func (t *tree) newDecoy() fuse.Entry {
	t.decoys++
	number := firstDecoy + t.decoys
	return fuse.Entry{Node: number, Attr: t.attrOf(number, unix.S_IFDIR|0o111)}
}

func (n *node) child(name string) *node {
	for _, child := range n.children {
		if child.name == name {
			return child
		}
	}
	return nil
}

func (n *node) remove(name string) {
	n.children = slices.DeleteFunc(n.children, func(child *node) bool { return child.name == name })
}

// entry says what the kernel may remember of the node.
func (n *node) entry() fuse.Entry {
	entry := fuse.Entry{Node: n.attr.Inode, NameValid: fuse.Forever, AttrValid: fuse.Forever, Attr: n.attr}
	switch n.role {
	case mounts.Gate:
		entry.NameValid = 0
	case mounts.Mask:
		entry.AttrValid = 0
	default:
	}
	if n.isHostsRoot() {
		entry.AttrValid = 0
	}
	return entry
}

// isHostsRoot is false for a root that is itself a cover.
func (n *node) isHostsRoot() bool { return n.attr.Inode == fuse.Root && n.role == mounts.Plain }

// permits reports whether the owner's part of the mode allows an access. The mount refuses writes by itself.
func (n *node) permits(access uint32) bool { return access&^(n.attr.Mode>>6) == 0 }

// list returns as many names from offset on as fit in size. withStore is for the init process's own use.
func (n *node) list(offset uint64, size int, withStore bool) (listing []byte) {
	names := append([]*node{{name: ".", attr: n.attr}, {name: "..", attr: n.attr}}, n.children...)
	for i := offset; i < uint64(len(names)); i++ {
		if names[i].role == mounts.Store && !withStore {
			continue
		}
		longer := fuse.AppendEntry(listing, names[i].name, names[i].entry(), i+1)
		if len(longer) > size {
			break
		}
		listing = longer
	}
	return listing
}
