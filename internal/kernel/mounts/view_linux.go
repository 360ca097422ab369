package mounts

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A View is the file system of the calling process once a plan is carried out.
type View struct {
	// Root is a descriptor for its top directory.
	Root int
	// Skipped lists the overlays that this host could not mount.
	Skipped []string
	// Layers has a descriptor for each of the plan's, writable and with nothing mounted in it.
	Layers []int
	// Held is set if there are caches. The caller closes it.
	Held *Held

	plan Plan
	// tripwires is nil if the covers are plain.
	tripwires *Tripwires
	devices   *deviceDirs
	onHost    chan func()
	covering  sync.Mutex
	resting   atomic.Bool
	// hostSpoiled is set if a mount was left in the copy of the host's.
	hostSpoiled bool
}

const none = -1

// Build carries out the plan in the caller's mount namespace. overlays has been waited for.
// It and tripwires may be nil.
func Build(plan Plan, overlays *Overlays, tripwires *Tripwires) (*View, error) {
	v := &View{plan: plan, tripwires: tripwires}
	// A mount that the host makes later would arrive writable.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("make mounts private: %w", err)
	}
	if overlays != nil {
		namespace, err := unix.Open("/proc/self/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, fmt.Errorf("open the mount namespace: %w", err)
		}
		v.Held = &Held{Namespace: namespace}
	}
	for _, step := range plan.Layers {
		if err := v.lay(step); err != nil {
			return nil, err
		}
	}
	if plan.BindsLater {
		if err := v.keepHost(); err != nil {
			return nil, fmt.Errorf("copy the mount namespace: %w", err)
		}
	}
	// Every source is taken before anything is covered or made read-only.
	sources, devices, err := v.sources()
	if err != nil {
		return nil, err
	}
	covers, err := newCovers(plan, tripwires != nil)
	if err != nil {
		return nil, fmt.Errorf("prepare the covers of hidden places: %w", err)
	}
	if err := v.openRoot(); err != nil {
		return nil, fmt.Errorf("prepare the root folder: %w", err)
	}
	if err := v.takeCaches(overlays, sources); err != nil {
		return nil, fmt.Errorf("prepare the tool caches: %w", err)
	}
	for i, step := range plan.Steps {
		switch {
		case tripwires.covers(step):
			err = v.coverWithTripwire(step)
		case step.Kind == Devices:
			err = v.mountDevices(step, sources[i], devices)
		case step.Kind == Hide:
			err = covers.hide(v.Root, step.Target)
		default:
			err = v.apply(step, sources[i])
		}
		if err == nil && step.Kind == Proc && plan.Superuser {
			err = v.closeProc()
		}
		if err != nil {
			return nil, fmt.Errorf("mount %s: %w", step.Target, err)
		}
	}
	if err := covers.finish(); err != nil {
		return nil, fmt.Errorf("finish the covers of hidden places: %w", err)
	}
	if v.replacesRoot() {
		if err := v.pivot(); err != nil {
			return nil, fmt.Errorf("change the root folder: %w", err)
		}
	}
	return v, nil
}

func (v *View) sources() (sources []int, devices map[string]int, err error) {
	sources = slices.Repeat([]int{none}, len(v.plan.Steps))
	for i, step := range v.plan.Steps {
		if step.Kind == Overlay || step.Kind == Hide || v.tripwires.covers(step) {
			continue
		}
		sources[i], err = v.source(step)
		if err != nil {
			return nil, nil, fmt.Errorf("prepare %s: %w", step.Target, err)
		}
	}
	hostDevices, err := v.takeHostDevices()
	if err != nil {
		return nil, nil, fmt.Errorf("prepare /dev: %w", err)
	}
	v.devices = &deviceDirs{host: hostDevices, own: none}
	devices, err = takeDevices()
	return sources, devices, err
}

func (v *View) openRoot() (err error) {
	if v.tripwires != nil {
		return v.attachRoot()
	}
	if !v.plan.EmptyRoot {
		v.Root, err = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		return setAttributes(v.Root, readOnly)
	}
	v.Root, err = newMount("tmpfs", readOnly, "mode=0111")
	if err != nil {
		return err
	}
	// Any directory will do, as the old root is dropped.
	return unix.MoveMount(v.Root, "", unix.AT_FDCWD, "/dev", unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// pivot is the form of pivot_root(2) that needs no directory for the old root.
func (v *View) pivot() error {
	if err := unix.Fchdir(v.Root); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	return unix.Unmount(".", unix.MNT_DETACH)
}

// keepHost leaves a thread behind in an untouched copy of the host's mounts.
func (v *View) keepHost() error {
	v.onHost = make(chan func())
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		started <- unix.Unshare(unix.CLONE_FS | unix.CLONE_NEWNS)
		for job := range v.onHost {
			job()
		}
	}()
	return <-started
}
