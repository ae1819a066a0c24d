package send

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/tsgate/tsgate/internal/cli/rejects"
	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/writer"
)

// keptRejects saves every point that was not written, and waits for the file to take it.
// A nil one saves nothing.
type keptRejects struct {
	file *rejects.File

	mu  sync.Mutex
	err error
}

func newRejects(path string, sources []payload.Source) (*keptRejects, error) {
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
				return nil, fmt.Errorf("--rejects %s is also an input, and would grow as it is read; give it another name", path)
			}
		}
	}
	file, err := rejects.Open(rejects.Config{Path: path})
	if err != nil {
		return nil, fmt.Errorf("--rejects: %w", err)
	}
	return &keptRejects{file: file}, nil
}

func (r *keptRejects) save(loss writer.Loss) {
	if r == nil {
		return
	}
	line, err := rejects.Line(loss)
	if err == nil {
		_, err = r.file.Append(line)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = cmp.Or(r.err, err)
}

func (r *keptRejects) close() error {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := errors.Join(r.err, r.file.Close()); err != nil {
		return fmt.Errorf("--rejects is incomplete: %w", err)
	}
	return nil
}
