package trail

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// syncFile is replaced by tests.
var syncFile = (*os.File).Sync

// readSynced is read for what gives out hashes. If a power failure took back an
// event whose hash someone keeps, the chain would look as if it had been rewritten.
func (t *Trail) readSynced(ctx context.Context, look func(tx *txn) error) error {
	return t.read(ctx, func(tx *txn) error {
		// The first query fixes which events the transaction sees, so it comes before the sync.
		if _, _, err := t.head(tx); err != nil {
			return err
		}
		if err := t.db.syncLog(); err != nil {
			return fmt.Errorf("write the newest records to disk: %w", err)
		}
		return look(tx)
	})
}

// syncLog makes every process's commits durable. SQLite has no locks on its log, which closing it would drop.
func (d *database) syncLog() error {
	if d.dialect != nil {
		return nil
	}
	log, err := os.OpenFile(d.file()+"-wal", os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return nil // nothing has been committed, or this is a read-only copy
	}
	if err != nil {
		return err
	}
	return errors.Join(syncFile(log), log.Close())
}
