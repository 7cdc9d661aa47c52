package history

import (
	"context"

	"github.com/sluice/sluice/pipeline"
)

// WasDeleted reports whether the history has a deletion of an object.
func (h *History) WasDeleted(ctx context.Context, object pipeline.Digest) (deleted bool, err error) {
	events, err := h.Find(ctx, Search{Objects: []pipeline.Digest{object}})
	if err != nil {
		return false, err
	}
	err = events.Each(ctx, func(e *StoredEvent) error {
		deleted = deleted || e.Deletion
		return nil
	})
	return deleted, err
}
