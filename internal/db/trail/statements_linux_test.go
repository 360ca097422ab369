package trail

import (
	"fmt"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestStatementsWorkAgainAndPastTheLimitOfThoseKept(t *testing.T) {
	trail := engines()["sqlite"].open(t, fixture.Temp(t), Options{})
	fixture.Must(t, trail.read(t.Context(), func(tx *txn) error {
		for i := range 4 * maxStatements {
			var sum int
			kind := i % (2 * maxStatements)
			if err := tx.row(fmt.Sprint("SELECT ? + ", kind), i).Scan(&sum); err != nil || sum != i+kind {
				t.Errorf("%d + %d gave %d and %v", i, kind, sum, err)
			}
		}
		return nil
	}))
}
