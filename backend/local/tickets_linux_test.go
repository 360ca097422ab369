package local

import (
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestWithoutNamespacesATicketInTempIsHidden(t *testing.T) {
	withoutNamespaces(t, func(r *rig) {
		ticket := r.Sh(`f=$(mktemp /tmp/krb5cc_test_XXXXXX); echo FAKEKEY >$f; printf $f`)
		defer r.Sh("rm " + ticket)
		plain := fixture.TempIn(t, "/tmp") + "/f"
		r.Write(plain, "x")
		r.works("cat " + plain + "; cp /bin/true $TMPDIR/t; $TMPDIR/t")
		r.elevate(r.denied("cat "+ticket, "read "+ticket))
		r.works("cat " + ticket)
	})
}
