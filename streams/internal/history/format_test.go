package history

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/storetest"
)

func TestNewerFormatsAreRefused(t *testing.T) {
	_, indexErr := decodeIndexPage([]byte{indexVersion + 1})
	s := storetest.New(t, layout.Layout{})
	must(
		s.Client.JetStream().Publish(
			t.Context(),
			layout.NotePrefix+"0",
			fmt.Appendf(nil, `{"v":%d,"notes":"crm"}`, notebookVersion+1),
		),
	)
	_, notesErr := New(s.Client, s.Layout).Notes(t.Context(), NoteSearch{Mentions: []string{"crm"}})
	for _, err := range []error{indexErr, notesErr} {
		if err == nil || !strings.Contains(err.Error(), "upgrade") {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzIndexPage(f *testing.F) {
	f.Add((&indexPage{from: 1, through: 9, entries: []IndexEntry{{1, 2, 3}}}).encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if page, err := decodeIndexPage(data); err == nil && !slices.Equal(page.encode(), data) {
			t.Fatalf("%x became %+v", data, page)
		}
	})
}
