//go:build linux || darwin

package filetree

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

var acls = []string{"system.posix_acl_access", "system.posix_acl_default"}

// vouching has the attributes that give a privilege to one content, or describe it. Like set-user-ID, they are dropped.
var vouching = []string{"security.capability", "security.ima", "security.evm", "com.apple.decmpfs"}

// readXattrs returns the attributes that the user can read.
func readXattrs(file *os.File) xattrs { return readXattrsAt(int(file.Fd())) }

// AttributesAt is [AttributesOf] for a descriptor.
func AttributesAt(fd int) string { return readXattrsAt(fd).encode() }

func readXattrsAt(fd int) xattrs {
	names, err := fetchXattr(func(into []byte) (int, error) { return unix.Flistxattr(fd, into) })
	if err != nil {
		return nil
	}
	set := xattrs{}
	for name := range strings.SplitSeq(string(names), "\x00") {
		if name == "" || slices.Contains(vouching, name) {
			continue
		}
		value, err := fetchXattr(func(into []byte) (int, error) { return unix.Fgetxattr(fd, name, into) })
		if err == nil {
			set[name] = value
		}
	}
	return set
}

func fetchXattr(call func(into []byte) (int, error)) ([]byte, error) {
	size, err := call(nil)
	if err != nil || size == 0 {
		return []byte{}, err
	}
	data := make([]byte, size)
	size, err = call(data)
	if err != nil {
		return nil, err
	}
	return data[:size], nil
}

// write gives the attributes to a new file of the user's, in place of any ACL that it inherited.
// An ACL sets the mode too, so set that afterwards.
func (s xattrs) write(file *os.File) error {
	if s == nil {
		return nil
	}
	fd := int(file.Fd())
	for _, name := range acls {
		_ = unix.Fremovexattr(fd, name) // most files have none
	}
	// In reverse, user.* comes before an ACL can take away the right to set it.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(s))) {
		if err := unix.Fsetxattr(fd, name, s[name], 0); isLoss(name, err) {
			return fmt.Errorf("set the attribute %s: %w", name, err)
		}
	}
	return nil
}

// isLoss is false for the labels that the system manages, which the user may not be allowed to set.
func isLoss(name string, err error) bool {
	if err == nil || errors.Is(err, unix.ENOTSUP) {
		return false
	}
	return strings.HasPrefix(name, "user.") || slices.Contains(acls, name)
}
