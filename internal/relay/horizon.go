package relay

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/tsgate/tsgate/internal/otlp"
)

// horizonFormat has a fixed width, so that each write replaces all of the one before.
const horizonName, horizonFormat = "deltas", "%20d %20d\n"

// A horizonFile passes the mapper's [otlp.Horizon] to the next relay on the same spool.
// It is not synced, and its errors are ignored: it matters only when a late delta meets a
// restart, and a failing disk is reported by the spool.
type horizonFile struct {
	// path is empty if there is no spool.
	path string

	mu    sync.Mutex
	saved otlp.Horizon
}

func openHorizon(spoolDir string) *horizonFile {
	if spoolDir == "" {
		return &horizonFile{}
	}
	f := &horizonFile{path: filepath.Join(spoolDir, horizonName)}
	text, _ := os.ReadFile(f.path)
	if _, err := fmt.Sscan(string(text), &f.saved.Start, &f.saved.End); err != nil {
		f.saved = otlp.Horizon{}
	}
	return f
}

// save must come before the mapper's points are stored.
func (f *horizonFile) save(mapper *otlp.Mapper) {
	f.mu.Lock()
	defer f.mu.Unlock()
	h := mapper.Horizon()
	if f.path == "" || h == f.saved {
		return
	}
	// The file is not truncated, so a crash cannot leave it empty.
	if file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		fmt.Fprintf(file, horizonFormat, h.Start, h.End)
		_ = file.Close()
		f.saved = h
	}
}
