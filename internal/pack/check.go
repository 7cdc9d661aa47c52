package pack

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/pack/yamldoc"
)

// A checker reports mistakes at one place in a pack. Checks go on after a
// mistake, so that an author sees all of them at once.
type checker struct {
	pack  *Pack
	place yamldoc.Place
	found *yamldoc.Mistakes
}

// at returns a checker for a value below c's. A key that the author left out
// is reported on the line of the nearest value above it.
func (c checker) at(steps ...any) checker {
	c.place = c.place.At(steps...)
	return c
}

// failf reports a mistake. The report names the place, so the message need not.
func (c checker) failf(format string, args ...any) {
	*c.found = append(*c.found, yamldoc.Mistake{Place: c.place, Message: fmt.Sprintf(format, args...)})
}

// checkChoice reports a value that is set, but to none of choices.
func checkChoice[T ~string](c checker, value T, choices ...T) {
	if value == "" || slices.Contains(choices, value) {
		return
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	c.failf("unknown value %q%s", value, yamldoc.Suggest(string(value), slices.Values(names)))
}
