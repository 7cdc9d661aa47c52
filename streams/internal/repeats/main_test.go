package repeats

import (
	"testing"

	"github.com/sluice/sluice/internal/leak"
)

func TestMain(m *testing.M) { leak.Check(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
