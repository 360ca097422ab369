package local

import "testing"

func TestAnIgnoredSignalEndsNoWait(t *testing.T) {
	onEachTier(t, "epoll", func(r *rig) {
		r.pythonWorks(`
import select
poll, (out, into) = select.epoll(), os.pipe()
poll.register(out)
if os.fork() == 0:
    for _ in range(20): os.kill(os.getppid(), signal.SIGWINCH); time.sleep(.005)
    os.write(into, b"x"); os._exit(0)
check(libc.epoll_wait(poll.fileno(), ctypes.create_string_buffer(16), 1, -1))`)
	})
}
