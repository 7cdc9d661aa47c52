package cli

import (
	"io"

	"github.com/schollz/progressbar/v3"
)

// A progress draws a bar for each step of long work, if there is a terminal.
type progress struct {
	out  io.Writer
	step string
	bar  *progressbar.ProgressBar
}

func newProgress(term *Terminal) *progress {
	if !isTerminal(term.Err) {
		return &progress{out: io.Discard}
	}
	return &progress{out: term.Err}
}

func (p *progress) show(step string, done, total int) {
	if total = max(total, 1); p.bar == nil || step != p.step || total != p.bar.GetMax() {
		p.close()
		p.step, p.bar = step, progressbar.NewOptions(total,
			progressbar.OptionSetWriter(p.out), progressbar.OptionSetDescription(step), progressbar.OptionShowCount(),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionSetRenderBlankState(true))
	}
	_ = p.bar.Set(done) // a bar that cannot be drawn is no reason to stop
}

func (p *progress) close() {
	if p.bar != nil {
		_ = p.bar.Clear() // as in show
	}
}
