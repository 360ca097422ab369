package trail

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

func (d *database) file() string { return filepath.Join(d.dir, "cordon.db") }

func (d *database) openSQLite(ctx context.Context) (*sql.DB, error) {
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return nil, err
	}
	path := d.file()
	// SQLite would make it readable by everyone.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
	}
	name := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: fmt.Sprintf(
		"_txlock=immediate&_pragma=busy_timeout(%d)&_pragma=synchronous(full)&_pragma=secure_delete(fast)", patience.Milliseconds())}
	db := sql.OpenDB(connector(name.String()))
	var err error
	// SQLite does not wait by itself when two processes set up a new file.
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		if err = migrate(ctx, db, migrations); !busy(err) || time.Now().After(deadline) {
			break
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return db, nil
}

func busy(err error) bool {
	var failure *sqlite.Error
	return errors.As(err, &failure) && failure.Code()&0xff == sqlite3.SQLITE_BUSY
}
