package send

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/payload/record"
	"github.com/tsgate/tsgate/writer"
)

// rejects saves the points that were not written. A nil one saves nothing.
type rejects struct {
	mu   sync.Mutex
	file *os.File
	err  error
	// emptied is set once an earlier run's rejects are gone.
	emptied bool
}

func newRejects(path string, sources []payload.Source) (*rejects, error) {
	if path == "" {
		return nil, nil
	}
	if existing, err := os.Stat(path); err == nil {
		for _, source := range sources {
			info, err := os.Stat(source.Name)
			if source.Name == payload.StdinName {
				info, err = os.Stdin.Stat()
			}
			if err == nil && os.SameFile(existing, info) && existing.Mode().IsRegular() {
				return nil, fmt.Errorf("--rejects %s is also an input, and would be overwritten; give it another name", path)
			}
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("--rejects: %w", err)
	}
	return &rejects{file: file}, nil
}

// save is not buffered, so a run that is killed leaves whole lines.
func (r *rejects) save(loss writer.Loss) {
	if r == nil {
		return
	}
	why := record.Reason{Service: loss.Service, State: loss.State.String(), Rule: string(loss.Rule), Message: loss.Message}
	line, err := record.Reject(why, loss.Request())
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.empty(); err == nil {
		_, err = r.file.Write(line)
	}
	if r.err == nil {
		r.err = err
	}
}

func (r *rejects) empty() {
	if r.emptied {
		return
	}
	if info, err := r.file.Stat(); err == nil && info.Mode().IsRegular() {
		r.err = r.file.Truncate(0)
	}
	r.emptied = true
}

// close leaves an earlier run's rejects alone if this one failed before it started.
func (r *rejects) close(ran bool) error {
	if r == nil {
		return nil
	}
	if ran {
		r.empty()
	}
	if err := errors.Join(r.err, r.file.Close()); err != nil {
		return fmt.Errorf("--rejects is incomplete: %w", err)
	}
	return nil
}
