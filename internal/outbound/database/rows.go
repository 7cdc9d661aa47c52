package database

import (
	"github.com/sluice/sluice/internal/pack/formula"
)

const maxRows = 16 << 20

// A rowList writes rows as a JSON list of maps. Past maxRows it stops growing
// but does not fail, because by then the group may have committed.
type rowList struct {
	columns []string
	text    []byte
}

// add appends a row whose values are those that cell gives.
func (l *rowList) add(cell func(column int) formula.Value) {
	switch {
	case len(l.text) > maxRows:
		return
	case len(l.text) == 0:
		l.text = append(l.text, "[{"...)
	default:
		l.text = append(l.text, ",{"...)
	}
	for i, column := range l.columns {
		if i > 0 {
			l.text = append(l.text, ',')
		}
		l.text = cell(i).AppendJSON(append(formula.String(column).AppendJSON(l.text), ':'))
	}
	l.text = append(l.text, '}')
}

// json returns the list, or nil if it is too large.
func (l *rowList) json() []byte {
	switch {
	case len(l.text) > maxRows:
		return nil
	case len(l.text) == 0:
		return []byte("[]")
	default:
		return append(l.text, ']')
	}
}
