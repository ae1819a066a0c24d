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

var errInUse = errors.New("in use by another writer; give each its own folder")

// Open opens or creates the spool in dir, and returns what it holds. It migrates a
// format 1 spool.
func Open(dir string) (*Spool, Contents, error) {
	s, contents, err := open(dir)
	switch {
	case errors.Is(err, errInUse):
		return nil, Contents{}, fmt.Errorf("spool %s is %w", dir, err)
	case errors.Is(err, ErrDamaged):
		return nil, Contents{}, fmt.Errorf("spool %s is damaged (%w); move the file away to start an empty one", filepath.Join(dir, markerName), err)
	case err != nil:
		return nil, Contents{}, fmt.Errorf("spool %s: %w", dir, err)
	}
	return s, contents, nil
}

func open(dir string) (_ *Spool, _ Contents, err error) {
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
	if err = tryLock(lock); errors.Is(err, errInUse) {
		time.Sleep(lockWait)
		err = tryLock(lock)
	}
	if err != nil {
		return nil, Contents{}, err
	}
	damage, err := upgrade(dir, lock)
	if err != nil {
		return nil, Contents{}, err
	}
	log, contents, err := load(dir)
	if err != nil {
		return nil, Contents{}, err
	}
	contents.LostPoints, contents.Damaged = contents.LostPoints+damage.LostPoints, contents.Damaged || damage.Damaged

	s := &Spool{lock: lock, turn: make(chan struct{}, 1), log: log, changes: map[uint64]*change{}}
	_ = log.flush() // a full disk must not keep the points from being read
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
