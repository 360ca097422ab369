package sysinfo

import "golang.org/x/sys/unix"

func memory() int64 {
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host) // fails only for a bad pointer
	return int64(host.Totalram) * int64(host.Unit)
}
