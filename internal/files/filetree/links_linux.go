package filetree

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// linkOpenFile goes by no path that a command could redirect.
func linkOpenFile(file *os.File, dir Directory, name string) error {
	to, err := dir.Open(".")
	if err != nil {
		return err
	}
	defer to.Close()
	from := "/proc/self/fd/" + strconv.Itoa(int(file.Fd()))
	return unix.Linkat(unix.AT_FDCWD, from, int(to.Fd()), name, unix.AT_SYMLINK_FOLLOW)
}
