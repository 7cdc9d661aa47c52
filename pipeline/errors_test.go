package pipeline

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestLongErrorsAreCut(t *testing.T) {
	text := ErrorText(errors.New("x" + strings.Repeat("é", maxErrorText)))
	if len(text) > maxErrorText+len("…") || !utf8.ValidString(text) {
		t.Errorf("got %d bytes", len(text))
	}
}
