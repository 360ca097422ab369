package trail

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	sqlite3 "modernc.org/sqlite/lib"
)

func (d *database) file() string { return filepath.Join(d.dir, "cordon.db") }

func (d *database) openSQLite(ctx context.Context) (*sql.DB, error) {
	if err := d.create(); err != nil {
		return nil, err
	}
	const options = "_txlock=immediate&_pragma=busy_timeout(%d)&_pragma=synchronous(full)&_pragma=secure_delete(fast)"
	path := d.file()
	name := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: fmt.Sprintf(options, busyTimeout.Milliseconds()),
	}
	db := sql.OpenDB(connector(name.String()))
	// SQLite does not wait by itself when two processes set up a new file.
	deadline := time.Now().Add(busyTimeout)
	err := migrate(ctx, db, migrations)
	for busy(err) && time.Now().Before(deadline) {
		time.Sleep(5 * time.Millisecond)
		err = migrate(ctx, db, migrations)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	d.files = d.identify()
	return db, nil
}

func busy(err error) bool { return sqliteCode(err) == sqlite3.SQLITE_BUSY }
