// Package rejects appends lost points to the file of --rejects.
package rejects

import (
	"bytes"
	"errors"
	"os"
	"sync"

	"github.com/tsgate/tsgate/internal/payload/record"
	"github.com/tsgate/tsgate/writer"
)

// ErrFull means that the file has reached [Config.MaxBytes].
var ErrFull = errors.New("the file has reached --rejects-size")

// Config describes a file.
type Config struct {
	Path string
	// MaxBytes, if set, is the size at which appending stops, until the file is emptied.
	MaxBytes int
	// ReaderOptional opens a named pipe though it has no reader yet.
	ReaderOptional bool
}

// A File is never emptied, since it may be the only copy of its points. Only its owner can
// read it. It is safe for concurrent use.
type File struct {
	cfg Config

	mu   sync.Mutex
	file *os.File
}

// Open opens or creates a file.
func Open(cfg Config) (*File, error) {
	file, err := open(cfg)
	return &File{cfg: cfg, file: file}, err
}

func open(cfg Config) (*os.File, error) {
	access := os.O_WRONLY
	if cfg.ReaderOptional {
		access = os.O_RDWR
	}
	file, err := os.OpenFile(cfg.Path, access|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		_ = file.Chmod(info.Mode().Perm() &^ 0o077) // it fails for another user's file, whose mode is that user's choice
		if endsInMidLine(cfg.Path, info.Size()) {
			_, _ = file.WriteString("\n") // the next Append meets the same error, and reports it
		}
	}
	return file, nil
}

// endsInMidLine reports whether a crash, a full disk or an editor left the last line open.
func endsInMidLine(path string, size int64) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close() //nolint:errcheck // it is only read
	var last [1]byte
	_, err = file.ReadAt(last[:], size-1)
	return err == nil && last[0] != '\n'
}

// Line returns a lost point as a line of the file.
func Line(loss writer.Loss) ([]byte, error) {
	why := record.Reason{Service: loss.Service, State: loss.State.String(), Rule: string(loss.Rule), Message: loss.Message}
	return record.Reject(why, loss.Request())
}

// Append writes the whole lines that fit, and returns how many it left out. It is not
// buffered, so a process that is killed leaves whole lines.
func (f *File) Append(lines []byte) (omitted int, err error) {
	file, fitting := f.current(), lines
	if limit := int64(f.cfg.MaxBytes); limit > 0 {
		if info, statErr := file.Stat(); statErr == nil && info.Mode().IsRegular() && info.Size()+int64(len(lines)) > limit {
			room := lines[:max(0, limit-info.Size())]
			fitting, err = room[:bytes.LastIndexByte(room, '\n')+1], ErrFull
		}
	}
	n, writeErr := file.Write(fitting)
	if errors.Is(writeErr, os.ErrClosed) && f.current() != file { // Reopen came in between
		return f.Append(lines[n:])
	}
	return bytes.Count(lines[n:], []byte("\n")), errors.Join(err, writeErr)
}

// current does not keep the lock, because a write to a pipe may never return.
func (f *File) current() *os.File {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.file
}

// Reopen opens the path again, after the file has been moved away. If that fails, the old
// file stays in use.
func (f *File) Reopen() error {
	file, err := open(f.cfg)
	if err != nil {
		return err
	}
	f.mu.Lock()
	f.file, file = file, f.file
	f.mu.Unlock()
	return file.Close()
}

// Close closes the file.
func (f *File) Close() error { return f.current().Close() }
