package paths

import "golang.org/x/sys/unix"

// readLink is [os.Readlink] that allocates nothing for the usual answer, which is that the path is no symlink.
func readLink(path string) (string, error) {
	var target [unix.PathMax]byte
	for {
		if n, err := unix.Readlink(path, target[:]); err != unix.EINTR {
			return string(target[:max(n, 0)]), err
		}
	}
}

// withoutLinks is a quick way to know that a path exists and has no symlink in it.
func withoutLinks(path string) bool {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if err == nil {
		_ = unix.Close(fd)
	}
	return err == nil
}
