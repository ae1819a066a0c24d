package send

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/series"
)

// listedPoints is the largest dry run whose series are listed.
const listedPoints = 50

// DryRun is Write to an emulator in memory. It works on a copy of the spool, since
// points that only the emulator got must not leave the real one.
func DryRun(ctx context.Context, cfg WriteConfig) (_ *Summary, err error) {
	cfg.limitMemory()
	server, err := emulator.New(emulator.Config{Validate: cfg.Writer.Validate, RetainPoints: listedPoints})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	cfg.Client = server.ClientOptions()

	if dir := cfg.Writer.SpoolDir; dir != "" {
		if cfg.Writer.SpoolDir, err = os.MkdirTemp("", "tsgate-spool-"); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(cfg.Writer.SpoolDir)) }()
		if err := copySpool(dir, cfg.Writer.SpoolDir); err != nil {
			return nil, err
		}
		fmt.Fprintf(cfg.Stderr, "tsgate: a dry run leaves the points in %s as they are\n", terminal.Escape(filepath.Clean(dir)))
	}

	summary, err := Write(ctx, cfg)
	if stats := server.Stats(); stats.Stored > 0 && stats.Evicted == 0 {
		fmt.Fprintln(cfg.Details, "The emulator stored:")
		for _, line := range stored(server) {
			fmt.Fprintln(cfg.Details, " ", line)
		}
		fmt.Fprintln(cfg.Details)
	}
	return summary, err
}

// copySpool copies a spool's files, whose names all start with "spool", to another folder.
// It only reads the original. A folder that does not exist is an empty spool.
func copySpool(from, to string) error {
	files, err := os.ReadDir(from)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("spool %s: %w", from, err)
	}
	for _, file := range files {
		if name := file.Name(); strings.HasPrefix(name, "spool") && !file.IsDir() {
			// A writer that is using the spool deletes each segment that it has drained.
			if err := copyFile(filepath.Join(from, name), filepath.Join(to, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("spool %s: %w", from, err)
			}
		}
	}
	return nil
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		_, err = target.ReadFrom(source)
		err = errors.Join(err, target.Close())
	}
	return errors.Join(err, source.Close())
}

func stored(server *emulator.Server) (lines []string) {
	for _, project := range server.Projects() {
		for _, ts := range server.Series(project) {
			lines = append(lines, fmt.Sprintf("%s: %s", series.Describe(ts), terminal.Count(len(ts.Points), "point")))
		}
	}
	slices.Sort(lines)
	return lines
}
