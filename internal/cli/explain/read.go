package explain

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// bufferSize is how much is read or written at a time.
const bufferSize = 256 << 10

// A Report presents replies.
type Report interface {
	Add(Found) error
	// Flush writes what can be written so far. It is called before each wait for input.
	Flush() error
	// Close writes whatever had to wait for the last reply.
	Close() error
}

// Counts says how many errors the logs held.
type Counts struct {
	Replies int
	// Unrelated errors are left out of the report.
	Unrelated int
}

// Log is the file at Path or, if that is empty, what Reader gives.
type Log struct {
	Path   string
	Reader io.Reader
}

// Run adds the logs' replies to the report, and closes it.
// What came before an error or an interrupt is still reported.
func Run(ctx context.Context, report Report, logs []Log) (counts Counts, err error) {
	defer func() { err = cmp.Or(err, report.Close()) }()
	for _, log := range logs {
		err := log.each(ctx, report.Flush, func(found Found) error {
			if found.Unrelated {
				counts.Unrelated++
				return nil
			}
			if counts.Replies++; len(logs) > 1 {
				found.Path = log.Path
			}
			return report.Add(found)
		})
		if err != nil {
			return counts, err
		}
	}
	return counts, nil
}

func (l Log) each(ctx context.Context, flush func() error, use func(Found) error) error {
	if l.Path != "" {
		file, err := os.Open(l.Path)
		if err != nil {
			return err
		}
		defer file.Close() //nolint:errcheck // the file is only read
		if l.Reader = file; strings.EqualFold(filepath.Ext(l.Path), ".gz") {
			if l.Reader, err = gzip.NewReader(file); err != nil {
				return fmt.Errorf("reading %s: %w", l.Path, err)
			}
		}
	}
	in, stop := interruptible(ctx, l.Reader)
	defer stop()
	for found, err := range Scan(bufio.NewReaderSize(flushingReader{in, flush}, bufferSize)) {
		if err != nil {
			return fmt.Errorf("reading %s: %w", cmp.Or(l.Path, "the text"), err)
		}
		if err := use(found); err != nil {
			return err
		}
	}
	return nil
}

// interruptible returns a reader that fails once ctx is done, even in a read that
// waits, as on `tail -f`. Call stop when done with it.
func interruptible(ctx context.Context, r io.Reader) (_ io.Reader, stop func()) {
	in, out := io.Pipe()
	release := context.AfterFunc(ctx, func() { out.CloseWithError(ctx.Err()) })
	go func() {
		// The struct hides a file's WriteTo, which would copy in smaller pieces.
		_, err := io.CopyBuffer(out, struct{ io.Reader }{r}, make([]byte, bufferSize))
		out.CloseWithError(err)
	}()
	return in, func() {
		release()
		in.CloseWithError(nil)
	}
}

// flushingReader flushes a report before each read, so that output keeps up with a live log.
type flushingReader struct {
	in    io.Reader
	flush func() error
}

func (r flushingReader) Read(p []byte) (int, error) {
	if err := r.flush(); err != nil {
		return 0, err
	}
	return r.in.Read(p)
}
