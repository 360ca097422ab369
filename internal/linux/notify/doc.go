// Package notify decodes seccomp notifications: which syscalls a sandbox's filter sends,
// where each has its arguments, and how to read those from the calling process.
//
// It only reads. What it reads from the caller's memory can change a moment later,
// so the kernel may act on something else.
package notify
