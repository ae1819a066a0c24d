package spool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
)

// keepFolder makes the folder again if it was deleted under the spool. Without this check,
// appends would go on succeeding, into a file that has no name.
//
// A segment whose file is open is copied back. The others are lost, and stay in the manifest
// while they have points, so that the next start counts those that this run does not.
func (l *log) keepFolder() error {
	if l.marker == nil {
		return nil
	}
	markerPath := filepath.Join(l.dir, markerName)
	markerKept, err := hasName(l.marker, markerPath)
	if err != nil {
		return err
	}
	// State is read only at the next start, which is too late to write it again.
	isMissed := func(s *segment) bool { return (s == l.newest || len(s.state) > 0) && !exists(s.path) }
	if markerKept && !slices.ContainsFunc(l.segments, isMissed) {
		return nil
	}
	if !markerKept {
		if err := l.remakeMarker(markerPath); err != nil {
			return fmt.Errorf("the folder was deleted, and cannot be made again: %w", err)
		}
	}
	for _, s := range l.segments {
		switch {
		case exists(s.path):
		case s.file == nil:
			l.lose(s)
		default:
			if err := s.copyBack(); err != nil {
				return err
			}
		}
	}
	if l.onDeleted != nil {
		l.onDeleted()
	}
	return errors.Join(l.syncManifest(), syncDir(l.dir))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// hasName reports whether path still leads to an open file.
func hasName(file *os.File, path string) (bool, error) {
	named, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	open, openErr := file.Stat()
	return err == nil && openErr == nil && os.SameFile(named, open), errors.Join(err, openErr)
}

// remakeMarker fails if another writer has made the folder its own meanwhile.
func (l *log) remakeMarker(path string) error {
	if err := makeDir(filepath.Clean(l.dir)); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := tryLock(file); err != nil {
		return errors.Join(err, file.Close())
	}
	if err := writeMarker(file); err != nil {
		return errors.Join(err, file.Close(), os.Remove(path))
	}
	_ = l.marker.Close() // it has no name, so nothing in it matters
	l.marker = file
	return nil
}

// copyBack gives an open segment that has lost its name a new file.
func (s *segment) copyBack() error {
	file, err := os.OpenFile(s.path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, io.NewSectionReader(s.file, 0, math.MaxInt64)); err == nil {
		err = file.Sync()
	}
	if err != nil {
		return errors.Join(err, file.Close(), os.Remove(s.path))
	}
	s.closeFile()
	s.file = file
	return nil
}

// lose notes that a segment's file is gone. Its points are counted as their records are read.
func (l *log) lose(s *segment) {
	for _, r := range s.state {
		l.noteGap(r.number)
	}
	s.state, s.stateBytes, s.lost = nil, 0, true
}
