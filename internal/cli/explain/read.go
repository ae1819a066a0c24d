package explain

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
)

// A Report presents replies.
type Report interface {
	Add(Found) error
	// Close writes whatever had to wait for the last reply.
	Close() error
}

// Log is the file at Path or, if that is empty, what Reader gives.
type Log struct {
	Path   string
	Reader io.Reader
}

// Read adds the logs' replies to the report, closes it, and returns how many
// there were. What came before an error or an interrupt is still reported.
func Read(ctx context.Context, report Report, logs []Log) (replies int, err error) {
	defer func() { err = cmp.Or(err, report.Close()) }()
	for _, log := range logs {
		err := log.each(ctx, func(found Found) error {
			if replies++; len(logs) > 1 {
				found.Path = log.Path
			}
			return report.Add(found)
		})
		if err != nil {
			return replies, err
		}
	}
	return replies, nil
}

func (l Log) each(ctx context.Context, use func(Found) error) error {
	if l.Path != "" {
		file, err := os.Open(l.Path)
		if err != nil {
			return err
		}
		defer file.Close() //nolint:errcheck // the file is only read
		l.Reader = file
	}
	// The pipe lets an interrupt end a read that waits, as on `tail -f`.
	in, out := io.Pipe()
	defer in.Close() //nolint:errcheck // never fails
	defer context.AfterFunc(ctx, func() { out.CloseWithError(ctx.Err()) })()
	go func() {
		_, err := io.Copy(out, l.Reader)
		out.CloseWithError(err)
	}()
	for found, err := range Scan(in) {
		if err != nil {
			return fmt.Errorf("reading %s: %w", cmp.Or(l.Path, "the text"), err)
		}
		if err := use(found); err != nil {
			return err
		}
	}
	return nil
}
