package preview

import (
	"context"
	"os"
	"time"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

// Watch returns a context that ends if the view outgrows its room, until stop is called.
// It samples, so a quick writer gets past the limit for a moment.
func (v *View) Watch(ctx context.Context) (watched context.Context, stop func() (outgrown bool)) {
	watched, cancel := context.WithCancelCause(ctx)
	room, done := v.store.MaxSize, make(chan struct{})
	if v.copied != nil {
		room += v.copied.size
	}
	go func() {
		defer close(done)
		const interval = 100 * time.Millisecond
		for pause := interval; watched.Err() == nil; {
			select {
			case <-watched.Done():
			case <-time.After(pause):
				began := time.Now()
				if sizeOf(watched, v.sources...) > room {
					cancel(errTooLarge)
				}
				pause = max(interval, 10*time.Since(began)) // at most a tenth of a core
			}
		}
	}()
	return watched, func() bool {
		cancel(nil)
		<-done
		return context.Cause(watched) == errTooLarge //nolint:errorlint // it is this very one
	}
}

// sizeOf adds up files while a command changes them, so it passes over what it cannot open.
func sizeOf(ctx context.Context, dirs ...string) (size int64) {
	var add func(*os.Root)
	add = func(dir *os.Root) {
		defer dir.Close()
		names, _ := filetree.Directory{Root: dir}.Names()
		for i := 0; i < len(names) && ctx.Err() == nil; i++ {
			if info, _ := dir.Lstat(names[i]); info != nil && !info.IsDir() {
				size += info.Size()
			} else if inner, err := filetree.Descend(dir, names[i]); err == nil {
				add(inner)
			}
		}
	}
	for _, dir := range dirs {
		if top, err := os.OpenRoot(dir); err == nil {
			add(top)
		}
	}
	return size
}
