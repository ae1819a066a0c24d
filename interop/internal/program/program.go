// Package program runs real programs as child processes: tsgate, and an OpenTelemetry
// Collector. Each listens on loopback only, and inherits the stand-in of package offline.
package program

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ErrNoCollector means that the Collector has not been built.
var ErrNoCollector = errors.New("the Collector is not built: run `make collector` in the repository's root")

// Workspace is a temporary folder with a fresh build of tsgate. It also holds the
// programs' configuration, logs and spools.
type Workspace struct {
	// Root is the repository's root.
	Root string
	// Tsgate is the path of the command.
	Tsgate string
	dir    string
}

// NewWorkspace builds tsgate. The working directory must be within the interop module.
func NewWorkspace(ctx context.Context) (*Workspace, error) {
	module, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return nil, fmt.Errorf("go env GOMOD: %w", err)
	}
	w := &Workspace{Root: filepath.Dir(filepath.Dir(strings.TrimSpace(string(module))))}
	if w.dir, err = os.MkdirTemp("", "tsgate-interop-"); err != nil {
		return nil, err
	}
	if w.Tsgate, err = w.Build(ctx, "cmd/tsgate"); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// Build compiles the command in a folder of the repository, and returns its path.
func (w *Workspace) Build(ctx context.Context, folder string) (string, error) {
	binary := filepath.Join(w.dir, filepath.Base(folder))
	build := exec.CommandContext(ctx, "go", "build", "-C", filepath.Join(w.Root, folder), "-o", binary)
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w: %s", folder, err, out)
	}
	return binary, nil
}

// NewDir makes an empty folder in the workspace.
func (w *Workspace) NewDir() (string, error) { return os.MkdirTemp(w.dir, "") }

// Close removes the workspace.
func (w *Workspace) Close() error { return os.RemoveAll(w.dir) }
