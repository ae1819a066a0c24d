package spool

import (
	"errors"
	"os"
	"path/filepath"
)

// A View is what a spool held when it was inspected. It is not safe for concurrent use.
type View struct {
	Contents
	// InUse is set if a writer holds the folder. The view may then have points that have been
	// sent since, and lack those that came or moved while it was made. It reports no damage,
	// which cannot be told from the writer's work.
	InUse bool

	log *log
	// migratedTo is a temporary folder with the records of a format 1 spool, or "".
	migratedTo string
}

// Inspect reads the spool in dir. It changes nothing, and does not keep a writer out. The
// error is fs.ErrNotExist if dir holds no spool. restore may be nil; see [Options].
func Inspect(dir string, restore func(state []byte)) (*View, error) {
	log, err := newLog(dir, segmentSuffix)
	if err != nil {
		return nil, err
	}
	log.readOnly = true
	v := &View{log: log}
	if err := v.load(dir, restore); err != nil {
		return nil, errors.Join(describe(dir, err), v.Close())
	}
	return v, nil
}

func (v *View) load(dir string, restore func([]byte)) (err error) {
	marker, err := os.Open(filepath.Join(dir, markerName))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, marker.Close()) }()
	if v.InUse, err = InUse(dir); err != nil {
		return err
	}
	old, found, err := identify(dir, marker)
	if err != nil {
		return err
	}
	if old != nil {
		if v.migratedTo, err = os.MkdirTemp("", "tsgate-spool-"); err != nil {
			return err
		}
		if found, err = migrate(v.migratedTo, marker, old); err != nil {
			return err
		}
		v.log.dir, v.log.suffix = v.migratedTo, migratedSuffix
	}
	m, err := readManifest(marker)
	if err != nil {
		return err
	}
	if v.Contents, err = v.log.restore(m, found, restore); v.InUse {
		v.Contents = Contents{Records: v.Records}
	}
	return err
}

// InUse reports whether a writer holds the spool in dir. It takes the lock for a moment, and
// a writer that starts just then waits for it.
func InUse(dir string) (bool, error) {
	file, err := os.Open(filepath.Join(dir, markerName))
	if err != nil {
		return false, err
	}
	if err = tryLock(file); errors.Is(err, ErrInUse) {
		return true, file.Close()
	}
	return false, errors.Join(err, file.Close())
}

// Read returns a record's entries that were not settled. The error is ErrDamaged if they are lost.
func (v *View) Read(id uint64) ([]Entry, error) {
	at, found := v.log.index[id]
	if !found {
		return nil, ErrDamaged
	}
	h, body, err := v.log.read(at)
	if err != nil {
		return nil, err
	}
	return v.log.codec.entries(h, body)
}

// Close releases the view's files.
func (v *View) Close() error {
	for _, s := range v.log.segments {
		s.closeFile()
	}
	return os.RemoveAll(v.migratedTo)
}
