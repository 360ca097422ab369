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
	path := d.file()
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
	d.files = d.identify()
	return db, nil
}

func busy(err error) bool { return sqliteCode(err) == sqlite3.SQLITE_BUSY }
