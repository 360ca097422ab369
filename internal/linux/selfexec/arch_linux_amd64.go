package selfexec

const sysGetcpu = 309 // which package syscall lacks
