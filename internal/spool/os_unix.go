//go:build !windows

package spool

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// tryLock takes the lock that bbolt takes, so it also excludes a format 1 writer.
// Closing the file releases it.
func tryLock(file *os.File) error {
	err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return ErrInUse
	}
	return err
}

// syncDir makes a folder's new, renamed and deleted names durable.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	// Some network and FUSE file systems cannot sync a folder.
	if err = dir.Sync(); errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil
	}
	return errors.Join(err, dir.Close())
}

// unlink deletes a file's name. The file keeps its space until free is called.
func unlink(path string) (free func(), err error) {
	file, _ := os.Open(path) // if this fails, Remove frees the space
	return func() { _ = file.Close() }, os.Remove(path)
}
