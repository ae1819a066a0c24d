package spool

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// migratedSuffix marks the segments of a migration until it is committed.
const migratedSuffix = ".new"

// upgrade brings a locked folder to format 3. It returns the damage that it met.
//
// A migration from format 2 only writes the marker. One from format 1 writes its segments
// under temporary names, and leaves the format 1 file as it is.
// Writing the marker over that file commits it. After a crash, the temporary segments
// are therefore deleted if the file is still in format 1, and renamed if it is a marker.
func upgrade(dir string, file *os.File) (damage Contents, err error) {
	old, damage, err := identify(dir, file)
	if old != nil {
		damage, err = migrate(dir, file, old)
	}
	if err != nil {
		return damage, err
	}
	if err := writeMarker(file); err != nil {
		return damage, err
	}
	err = forEachMigrated(dir, func(path string, number uint64) error {
		return os.Rename(path, filepath.Join(dir, segmentName(number, segmentSuffix)))
	})
	return damage, errors.Join(err, syncDir(dir))
}

func forEachMigrated(dir string, f func(path string, number uint64) error) error {
	numbers, err := listSegments(dir, migratedSuffix)
	for _, number := range numbers {
		err = errors.Join(err, f(filepath.Join(dir, segmentName(number, migratedSuffix)), number))
	}
	return err
}

// identify opens the file if it is in format 1. It returns nil if the file is empty or a
// marker of format 2 or 3, even a damaged one, and an error for a newer format.
func identify(dir string, file *os.File) (_ *format1, damage Contents, _ error) {
	info, err1 := file.Stat()
	fromFormat3, err2 := markerDistance(file, version)
	fromFormat2, err3 := markerDistance(file, "2")
	if err := errors.Join(err1, err2, err3); err != nil || info.Size() == 0 {
		return nil, damage, err
	}
	if differences := min(fromFormat2, fromFormat3); differences <= markerTolerance {
		return nil, Contents{Damaged: differences > 0}, nil
	}
	old, err := openFormat1(file, info.Size())
	if errors.Is(err, ErrDamaged) {
		// Beside segments, the file can only have been a marker, which holds no points.
		if numbers, _ := listSegments(dir, segmentSuffix); len(numbers) > 0 {
			return nil, Contents{Damaged: true}, nil
		}
	}
	switch {
	case err != nil || old.version == version || old.version == "2":
		return nil, damage, err
	case old.version != "1":
		return nil, damage, fmt.Errorf("its format is version %q, and this tsgate reads versions 1 to %s; upgrade tsgate", old.version, version)
	}
	return old, damage, nil
}

// migrate copies a format 1 file's records to temporary segments in dir.
func migrate(dir string, file *os.File, old *format1) (Contents, error) {
	info, err := file.Stat()
	if err != nil {
		return Contents{}, err
	}
	removeMigrated := func() error {
		return forEachMigrated(dir, func(path string, _ uint64) error { return os.Remove(path) })
	}
	if err := removeMigrated(); err != nil {
		return Contents{}, err
	}
	// There are segments already if the file was restored into a folder in use.
	existing, err1 := newLog(dir, segmentSuffix)
	l, err2 := newLog(dir, migratedSuffix)
	if err := errors.Join(err1, err2); err != nil {
		return Contents{}, err
	}
	if _, err := load(existing, manifest{}, nil); err != nil {
		return Contents{}, err
	}
	l.lastID, l.lastSegment = existing.lastID, existing.lastSegment
	if err := errors.Join(copyFormat1(l, old, info.ModTime().UnixNano()), l.close(true)); err != nil {
		return Contents{}, fmt.Errorf("migrating from format 1: %w", errors.Join(err, removeMigrated()))
	}
	return Contents{LostPoints: old.lostPoints, Damaged: old.damaged}, nil
}

// copyFormat1 gives every record the same time, since format 1 stored none.
func copyFormat1(to *log, old *format1, stored int64) error {
	var pending copies
	err := old.forEachRecord(func(h recordHeader, entries []Entry) error {
		h.stored = stored
		r, err := to.codec.encode(h, entries)
		if err != nil {
			return err
		}
		if pending.add(r); pending.bytes < compactStepBytes {
			return nil
		}
		return pending.appendTo(to)
	})
	if err != nil {
		return err
	}
	return pending.appendTo(to)
}
