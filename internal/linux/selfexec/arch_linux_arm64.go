package selfexec

import "syscall"

const sysGetcpu = syscall.SYS_GETCPU
