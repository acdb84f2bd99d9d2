package main

import (
	"cmp"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progress draws a bar for each phase in turn, but only on a terminal, so that logs stay readable.
type progress struct {
	w     io.Writer
	phase string
	bar   *progressbar.ProgressBar
}

// update takes a total of zero for one that is unknown.
func (p *progress) update(phase string, done, total int) {
	if file, ok := p.w.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return
	}
	if p.bar == nil || phase != p.phase || p.bar.IsFinished() {
		p.clear()
		p.phase, p.bar = phase, progressbar.NewOptions(cmp.Or(total, -1),
			progressbar.OptionSetWriter(p.w), progressbar.OptionSetDescription(phase), progressbar.OptionSetWidth(30),
			progressbar.OptionShowCount(), progressbar.OptionThrottle(50*time.Millisecond),
			progressbar.OptionClearOnFinish(), progressbar.OptionSetSpinnerChangeInterval(0))
	}
	_ = p.bar.Set(done) // a bar that cannot be drawn is no reason to stop
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}
