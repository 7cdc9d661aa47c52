package ui

import (
	"io"

	"github.com/schollz/progressbar/v3"
)

// A Progress draws a bar for each step of long work, if there is a terminal.
type Progress struct {
	out  io.Writer
	step string
	bar  *progressbar.ProgressBar
}

// NewProgress draws nothing until it is shown.
func NewProgress(term *Terminal) *Progress {
	if !IsTerminal(term.Err) {
		return &Progress{out: io.Discard}
	}
	return &Progress{out: term.Err}
}

// Show says how far a step has come.
func (p *Progress) Show(step string, done, total int) {
	total = max(total, 1)
	if p.bar == nil || step != p.step || total != p.bar.GetMax() {
		p.Close()
		p.step, p.bar = step, progressbar.NewOptions(total,
			progressbar.OptionSetWriter(p.out), progressbar.OptionSetDescription(step), progressbar.OptionShowCount(),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false),
			progressbar.OptionSetRenderBlankState(true))
	}
	_ = p.bar.Set(done) // a bar that cannot be drawn is no reason to stop
}

// Close removes the bar.
func (p *Progress) Close() {
	if p.bar != nil {
		_ = p.bar.Clear() // as in Show
	}
}
