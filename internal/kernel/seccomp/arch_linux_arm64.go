package seccomp

import "golang.org/x/sys/unix"

// opens has the position of the flags in each call that opens a file.
var opens = map[uint32]int{unix.SYS_OPENAT: 2}

const nativeArch = unix.AUDIT_ARCH_AARCH64
