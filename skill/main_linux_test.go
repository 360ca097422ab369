package skill_test

import (
	"os"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/exampletest"
)

func TestMain(m *testing.M) { os.Exit(exampletest.Main(m)) }
