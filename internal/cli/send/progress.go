package send

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/writer"
)

const redrawEvery = 200 * time.Millisecond

// progress shows a run's counts on one line of a terminal. A nil one shows nothing.
type progress struct {
	mu      sync.Mutex
	bar     *progressbar.ProgressBar
	done    chan struct{}
	drawing sync.WaitGroup
}

func newProgress(w io.Writer) *progress {
	if !terminal.Is(w) {
		return nil
	}
	return &progress{done: make(chan struct{}), bar: progressbar.NewOptions(-1,
		progressbar.OptionSetWriter(w), progressbar.OptionSpinnerType(14), progressbar.OptionSetSpinnerChangeInterval(0))}
}

func (p *progress) start(stats func() writer.Stats) {
	if p == nil {
		return
	}
	p.drawing.Go(func() {
		for tick := time.Tick(redrawEvery); ; {
			select {
			case <-p.done:
				return
			case <-tick:
				p.draw(stats())
			}
		}
	})
}

func (p *progress) draw(s writer.Stats) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bar.Describe(fmt.Sprintf("%s written, %s waiting, %s not written, %s", terminal.Number(s.Written),
		terminal.Number(s.Pending()), terminal.Number(s.Rejected+s.Dropped+s.Unknown), terminal.Count(s.Retries, "retry")))
}

func (p *progress) stop() {
	if p != nil {
		close(p.done)
		p.drawing.Wait()
		_ = p.bar.Clear() // nothing can be done about a terminal that fails
	}
}

// above returns a writer whose lines do not land on the progress line.
func (p *progress) above(w io.Writer) io.Writer {
	if p == nil {
		return w
	}
	return aboveProgress{p, w}
}

type aboveProgress struct {
	*progress
	w io.Writer
}

func (a aboveProgress) Write(text []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	select {
	case <-a.done:
	default:
		_ = a.bar.Clear()
	}
	return a.w.Write(text)
}
