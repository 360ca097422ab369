package local

import (
	"testing"

	"github.com/cordon-run/cordon"
)

// hostDevice is one that the tests need anyway, and may open.
const hostDevice = "/dev/fuse"

func TestAHostsDeviceCanBeExaminedAndNotOpened(t *testing.T) {
	const describe = "stat -c '%F %t:%T %a %i' " + hostDevice
	test := func(r *rig) {
		r.Sh(describe + " >outside; : <>" + hostDevice)
		r.works(describe + " | cmp - outside")
		r.works("test -c " + hostDevice + "; test -z \"$(ls -l " + hostDevice + " 2>&1 >/dev/null)\"")
		r.works("ln -sf " + hostDevice + " link; test -c link; not test -e /dev/no-such-device")
		r.denied("test -c "+hostDevice+" && : <"+hostDevice, "read "+hostDevice)
		r.denied("test -c "+hostDevice+" && : >"+hostDevice, "write "+hostDevice)
	}
	onBothTiers(t, test)
	onBothTiers(t, func(r *rig) {
		r.policy.Files.ReadScope = cordon.ReadListed
		r.works("test -c " + hostDevice)
		r.policy.Files.Hide = append(r.policy.Files.Hide, hostDevice)
		r.denied("test -c "+hostDevice+" && : <"+hostDevice, "read "+hostDevice)
	})
}

func TestAnUnnamedFileCanBeMadeInVarTmpAndNoName(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		const unnamed = `py 'fd = os.open("/var/tmp", os.O_TMPFILE | os.O_RDWR, 0o600); os.write(fd, b"data")
os.fchmod(fd, 0o640); os.ftruncate(fd, 3); assert os.pread(fd, 9, 0) == b"dat" and os.fstat(fd).st_nlink == 0
`
		r.works(unnamed + "'")
		name := r.Dir + "-report"
		r.denied(unnamed+`os.link(f"/proc/self/fd/{fd}", "`+name+`", src_dir_fd=fd)'`, "write "+name)
		r.denied("echo x >"+name, "write "+name)
		r.Sh("test ! -e " + name)
		r.denied(`py 'os.open(OUT, os.O_TMPFILE | os.O_RDWR)'`, "write "+r.Out)
	})
}
