package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// lockWait lets a writer that is just exiting release the folder.
const lockWait = 100 * time.Millisecond

// ErrInUse means that another process holds the folder.
var ErrInUse = errors.New("in use by another writer; give each its own folder")

// Options are optional.
type Options struct {
	// Restore is given each record of state, oldest first, before Open returns. The bytes are
	// valid only during the call.
	Restore func(state []byte)
	// OnDeleted is called when the spool has made its folder again, after someone deleted it.
	// It must not call the spool.
	OnDeleted func()
}

// Open opens or creates the spool in dir, and returns what it holds. It migrates a spool
// of an earlier format.
func Open(dir string, options Options) (*Spool, Contents, error) {
	s, contents, err := open(dir, options)
	if err != nil {
		return nil, Contents{}, describe(dir, err)
	}
	return s, contents, nil
}

func describe(dir string, err error) error {
	switch {
	case errors.Is(err, ErrInUse):
		return fmt.Errorf("spool %s is %w", dir, err)
	case errors.Is(err, ErrDamaged):
		return fmt.Errorf("spool %s is damaged (%w); move the file away to start an empty one", filepath.Join(dir, markerName), err)
	}
	return fmt.Errorf("spool %s: %w", dir, err)
}

func open(dir string, options Options) (_ *Spool, _ Contents, err error) {
	if err := makeDir(filepath.Clean(dir)); err != nil {
		return nil, Contents{}, err
	}
	lock, err := os.OpenFile(filepath.Join(dir, markerName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, Contents{}, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, lock.Close())
		}
	}()
	if err = tryLock(lock); errors.Is(err, ErrInUse) {
		time.Sleep(lockWait)
		err = tryLock(lock)
	}
	if err != nil {
		return nil, Contents{}, err
	}
	info, err := lock.Stat()
	if err != nil {
		return nil, Contents{}, err
	}
	found, err := upgrade(dir, lock)
	if err != nil {
		return nil, Contents{}, err
	}
	m, err := readManifest(lock)
	if err != nil {
		return nil, Contents{}, err
	}
	// Only an earlier format has a marker and no manifest.
	m.migrated = m.migrated || !m.found && info.Size() > 0
	log, err := newLog(dir, segmentSuffix)
	if err != nil {
		return nil, Contents{}, err
	}
	log.marker, log.manifestChanged, log.onDeleted = lock, true, options.OnDeleted
	contents, err := log.restore(m, found, options.Restore)
	if err != nil {
		return nil, Contents{}, err
	}

	s := &Spool{turn: make(chan struct{}, 1), log: log, changes: map[uint64]*change{}, nextState: log.last + 1, trimTo: log.first}
	// A full disk must not keep the points from being read.
	if _ = log.flush(); !m.found || contents.Damaged {
		_ = log.syncManifest()
	}
	if log.mostDead(idleSlack) != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.scheduleMaintenance()
	}
	return s, contents, nil
}

// makeDir is os.MkdirAll, and also syncs each name that it creates.
func makeDir(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return syncDir(parent)
}
