package history

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

// ForgetIndexAfter removes a partition's pages that reach past a sequence. Its
// holder is about to claim from there, and the events that the pages list may
// have been lost, and their sequences used again.
func (h *History) ForgetIndexAfter(ctx context.Context, partition int, sequence uint64) error {
	for {
		m, err := h.notes.Last(ctx, layout.Subject(layout.IndexPrefix, partition))
		if errors.Is(err, jet.ErrGone) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read %s: %w", layout.Notes, err)
		}
		data, err := h.notes.Body(ctx, m)
		if err != nil && !errors.Is(err, jet.ErrBlobLost) {
			return err
		}
		if page, err := decodeIndexPage(data); err == nil && page.through <= sequence {
			return nil
		}
		if err := h.notes.Remove(ctx, m.Sequence); err != nil {
			return err
		}
	}
}
