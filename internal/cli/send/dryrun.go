package send

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/spool"
)

// listedPoints is the largest dry run whose series are listed.
const listedPoints = 50

// DryRun is Write to an emulator in memory. It works on a copy of the spool, since
// points that only the emulator got must not leave the real one.
func DryRun(ctx context.Context, cfg WriteConfig) (_ *Summary, err error) {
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
		if err := spool.Copy(dir, cfg.Writer.SpoolDir); err != nil {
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

func stored(server *emulator.Server) (lines []string) {
	for _, project := range server.Projects() {
		for _, ts := range server.Series(project) {
			lines = append(lines, fmt.Sprintf("%s: %s", series.Describe(ts), terminal.Count(len(ts.Points), "point")))
		}
	}
	slices.Sort(lines)
	return lines
}
