package spool

import (
	"errors"
	"math"
	"os"

	"golang.org/x/sys/windows"
)

// tryLock locks the byte that bbolt locks, so it also excludes a format 1 writer.
// Closing the file releases it.
func tryLock(file *os.File) error {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err := windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, &windows.Overlapped{Offset: math.MaxUint32, OffsetHigh: math.MaxUint32})
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return ErrInUse
	}
	return err
}

// syncDir does nothing. Windows cannot sync a folder, and NTFS journals a file's name with the file.
func syncDir(string) error { return nil }

// unlink frees a file's space at once, because Windows cannot delete an open file.
func unlink(path string) (free func(), err error) { return func() {}, os.Remove(path) }
