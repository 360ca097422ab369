package private

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/cordon-run/cordon/internal/filelock"
	"github.com/cordon-run/cordon/internal/mounts"
	"github.com/cordon-run/cordon/internal/paths"
)

// maxSlots is how many runs at once can have overlays in one workspace.
const maxSlots = 16

// bellFile is a named pipe in a slot. It has a reader while the slot's holder is idle.
const bellFile = "bell"

// Overlay returns the step that shows a host's cache and keeps changes to it
// here. Two overlays cannot share the folder for changes, so each run takes a
// slot, and sees what the other slots hold as further layers.
func (f *Folders) Overlay(cache string) (mounts.Step, error) {
	if err := f.takeSlot(); err != nil {
		return mounts.Step{}, err
	}
	name := nameFor(cache)
	step := mounts.Step{Kind: mounts.Overlay, Target: cache, Source: f.slotDir(f.slot) + "/" + name}
	for slot := 0; paths.IsDir(f.slotDir(slot)); slot++ {
		if upper := filepath.Join(f.slotDir(slot), name, mounts.UpperDir); slot != f.slot && paths.IsDir(upper) {
			step.Layers = append(step.Layers, upper)
		}
	}
	step.Layers, f.overlays = append(step.Layers, cache), append(f.overlays, step.Source)
	return step, errors.Join(os.MkdirAll(step.Source+"/"+mounts.UpperDir, 0o755), os.MkdirAll(step.Source+"/"+mounts.WorkDir, 0o700))
}

// Mounted does in the background what the next run would have to do before it could mount the overlays.
func (f *Folders) Mounted() {
	overlays := f.overlays
	if f.overlays = nil; len(overlays) == 0 {
		return
	}
	f.tidying.Go(func() {
		for _, source := range overlays {
			unmark(filepath.Join(source, mounts.WorkDir, mounts.VolatileMarker))
		}
	})
}

// unmark leaves what it cannot remove to the next mount. The kernel makes these folders with no permissions.
func unmark(marker string) {
	for _, dir := range []string{paths.Parent(marker), marker, marker + "/volatile"} {
		_ = syscall.Chmod(dir, 0o700)
	}
	_, _, _ = syscall.Unlink(marker+"/volatile/dirty"), syscall.Rmdir(marker+"/volatile"), syscall.Rmdir(marker)
}

// Idle is for a boundary that is built before its run. [Clean] can then remove the folders. giveWay must lead to Close,
// and is called if a run wants the slot: in another slot its changes to the caches would be hidden from this one's.
func (f *Folders) Idle(giveWay func()) {
	f.tidying.Wait()
	if filelock.Release(f.lock); f.slotLock == nil {
		return
	}
	path := f.slotDir(f.slot) + "/" + bellFile
	_ = syscall.Mkfifo(path, 0o600) // it is there from the second time on
	bell, err := os.OpenFile(path, os.O_RDWR, 0)
	f.bell = bell
	go func() {
		if err == nil {
			_, err = bell.Read(make([]byte, 1))
		}
		if !errors.Is(err, os.ErrClosed) {
			giveWay()
		}
	}()
}

// askFor reports whether it got the lock of a slot from an idle holder.
func (f *Folders) askFor(slot int, lock *os.File) bool {
	const patience = 500 * time.Millisecond // the holder may be suspended
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		bell, err := os.OpenFile(f.slotDir(slot)+"/"+bellFile, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			break
		}
		_ = bell.SetWriteDeadline(deadline)
		_, _ = bell.Write([]byte{0})
		_ = bell.Close()
	}
	return filelock.Try(lock)
}

// TakeOver takes the slot of idle folders, if they are the same and are still there.
func (f *Folders) TakeOver(idle *Folders) {
	if idle.slotLock == nil {
		return
	}
	held, err := idle.slotLock.Stat()
	if now, _ := os.Stat(f.slotDir(idle.slot) + "/" + lockFile); err == nil && os.SameFile(held, now) {
		_ = idle.bell.Close()
		f.slot, f.slotLock, idle.slotLock = idle.slot, idle.slotLock, nil
	}
}

func (f *Folders) slotDir(slot int) string { return f.dir + "/caches/" + strconv.Itoa(slot) }

func (f *Folders) takeSlot() error {
	for slot := 0; slot < maxSlots && f.slotLock == nil; slot++ {
		if err := os.MkdirAll(f.slotDir(slot), 0o700); err != nil {
			return err
		}
		lock, err := os.OpenFile(f.slotDir(slot)+"/"+lockFile, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		if filelock.Try(lock) || f.askFor(slot, lock) {
			f.slot, f.slotLock = slot, lock
		} else {
			_ = lock.Close()
		}
	}
	if f.slotLock == nil {
		return errors.New("every cache slot is in use")
	}
	return nil
}
