package lease

import (
	"testing"

	"github.com/sluice/sluice/internal/leak"
)

func TestMain(m *testing.M) { leak.Check(m) }
