package trail

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/cordon-run/cordon/internal/base/textfmt"
)

var errCorrupt = errors.New("the database is corrupt")

// minFree is what Check must be able to write: a run with all of its stored output, and a checkpoint of the log.
const minFree = 4 << 20

// Check returns an error unless a run can be recorded in the state directory. It reads the whole database.
func (t *Trail) Check(ctx context.Context) error {
	if err := t.checkRoom(); err != nil {
		return err
	}
	if !t.OnServer() {
		if err := t.read(ctx, t.checkIntegrity); err != nil {
			return err
		}
	}
	if _, err := t.Runs(ctx, 1); err != nil {
		return err
	}
	return t.write(ctx, func(tx *txn) error {
		return tx.exec("UPDATE heads SET seq = seq WHERE tenant = ?", t.options.Tenant)
	})
}

// checkRoom writes for real, as a count of free blocks knows nothing of quotas. Random bytes do not compress.
func (t *Trail) checkRoom() error {
	if err := os.MkdirAll(t.dir, 0o700); err != nil {
		return err
	}
	probe, err := os.CreateTemp(t.dir, "probe-")
	if err != nil {
		return err
	}
	defer os.Remove(probe.Name())
	defer probe.Close()
	if _, err := io.CopyN(probe, rand.Reader, minFree); err != nil {
		return err
	}
	return probe.Sync()
}

func (t *Trail) checkIntegrity(tx *txn) error {
	var verdict string
	if err := tx.row("PRAGMA integrity_check(1)").Scan(&verdict); err != nil {
		return fmt.Errorf("check %s: %w", t.db.file(), err)
	}
	if verdict != "ok" {
		return fmt.Errorf("%s: %w: %s", t.db.file(), errCorrupt, strings.Join(strings.Fields(verdict), " "))
	}
	return nil
}

// sqliteCode returns the primary result code of an error of SQLite's, and else zero.
func sqliteCode(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return 0
}

// Corrupt reports whether an error comes from a damaged SQLite file.
func Corrupt(err error) bool {
	code := sqliteCode(err)
	return code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB || errors.Is(err, errCorrupt)
}

func full(err error) bool {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() == sqlite3.SQLITE_FULL || failure.Code() == sqlite3.SQLITE_IOERR_SHMSIZE
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// Hint says what a person can do about an error of the trail's.
func (t *Trail) Hint(err error) string {
	const elsewhere = ", or set CORDON_HOME to another folder"
	switch {
	case t.OnServer():
		return "check that the database is running and can be reached"
	case Corrupt(err):
		return "the database is corrupt. " + t.setAsideHint("damaged")
	case errors.Is(err, errOlder):
		return "the database is from a development build. " + t.setAsideHint("old")
	case full(err):
		return "the disk that holds " + t.dir + " is full: free some space there, as `cordon clean --all` does" + elsewhere
	case errors.Is(err, errNewer):
		return "use the newer Cordon that wrote it" + elsewhere
	case busy(err):
		return "another process holds the database's lock; try again when it has finished"
	case sqliteCode(err) == sqlite3.SQLITE_IOERR:
		return "make " + t.dir + " writable and free some space there" + elsewhere
	}
	return "make " + t.dir + " and its files writable" + elsewhere
}

// setAsideHint moves the log with the database, as it has the newest records.
func (t *Trail) setAsideHint(label string) string {
	aside := filepath.Join(t.db.dir, label+"-"+time.Now().Format("20060102-150405"))
	move := fmt.Sprintf("mkdir %s && mv %s* %[1]s", textfmt.Word(aside), textfmt.Word(t.db.file()))
	if runtime.GOOS == "windows" {
		move = fmt.Sprintf("move %s* into a new folder", t.db.file())
	}
	return "Set it aside, which deletes nothing: `" + move + "`. " +
		"Cordon then starts a new one; previews stay, and trust, grants and tokens must be given again"
}
