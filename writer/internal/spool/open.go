// Package spool keeps points on disk until their fate is final.
//
// A spool is one bbolt file, whose transactions are atomic, so a crash leaves no
// torn record. It has two buckets:
//
//	meta     version  the format, in decimal
//	         open     present from Open until Close
//	         unsure   the last record id that a crashed run may have sent
//	records  id, point count, size, method, project -> gob of []Entry, CRC-32C
//
// Ids rise, so key order is the order of writing. Settling some of a record's
// points rewrites it under the same id; settling the last deletes it.
package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	// FileName is the spool's file in its folder.
	FileName = "spool.db"
	version  = "1"
	lockWait = 100 * time.Millisecond
)

var (
	metaBucket    = []byte("meta")
	recordsBucket = []byte("records")
	versionKey    = []byte("version")
	openKey       = []byte("open")
	unsureKey     = []byte("unsure")
)

// Open opens or creates the spool in dir, and returns the records that it holds,
// oldest first.
func Open(dir string) (*Spool, []Header, error) {
	path := filepath.Join(dir, FileName)
	s, headers, err := open(path)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, nil, fmt.Errorf("spool %s is in use by another writer; give each its own folder", dir)
	case errors.Is(err, errDamaged), errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrChecksum):
		return nil, nil, fmt.Errorf("spool %s is damaged (%w); move the file away to start an empty one", path, err)
	case err != nil:
		return nil, nil, fmt.Errorf("spool %s: %w", dir, err)
	}
	return s, headers, nil
}

func open(path string) (*Spool, []Header, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, nil, err
	}
	if err := inspect(path); err != nil {
		return nil, nil, err
	}
	s := &Spool{turn: make(chan struct{}, 1), changes: map[uint64]*change{}}
	var headers []Header
	err := guard(func() (err error) {
		if s.db, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait, FreelistType: bolt.FreelistMapType}); err != nil {
			return err
		}
		return s.db.Update(func(tx *bolt.Tx) (err error) {
			headers, err = s.begin(tx)
			return err
		})
	})
	if err != nil && s.db != nil {
		err = errors.Join(err, s.db.Close())
	}
	return s, headers, err
}

// inspect refuses, without writing to it, a file that is cut short or too new.
func inspect(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil
	} else if err != nil {
		return err
	}
	db, err := bolt.Open(path, 0, &bolt.Options{Timeout: lockWait, ReadOnly: true})
	if err != nil {
		return err
	}
	return errors.Join(guard(func() error {
		return db.View(func(tx *bolt.Tx) error {
			if tx.Size() > info.Size() {
				return fmt.Errorf("%w: the file has %d of its %d bytes", errDamaged, info.Size(), tx.Size())
			}
			if meta := tx.Bucket(metaBucket); meta != nil && string(meta.Get(versionKey)) != version {
				return fmt.Errorf("its format is version %q, and this tsgate reads version %s; upgrade tsgate", meta.Get(versionKey), version)
			}
			return nil
		})
	}), db.Close())
}

// begin marks the spool as open and lists its records.
func (s *Spool) begin(tx *bolt.Tx) (headers []Header, err error) {
	meta, err := tx.CreateBucketIfNotExists(metaBucket)
	if err != nil {
		return nil, err
	}
	records, err := tx.CreateBucketIfNotExists(recordsBucket)
	if err != nil {
		return nil, err
	}
	s.unsureUpTo = records.Sequence()
	if stored := meta.Get(unsureKey); meta.Get(openKey) == nil && stored != nil {
		if s.unsureUpTo, err = strconv.ParseUint(string(stored), 10, 64); err != nil {
			return nil, errDamaged
		}
	}
	err = errors.Join(
		meta.Put(versionKey, []byte(version)),
		meta.Put(openKey, []byte{1}),
		meta.Put(unsureKey, strconv.AppendUint(nil, s.unsureUpTo, 10)),
		records.ForEach(func(key, _ []byte) error {
			h, err := parseKey(key)
			headers = append(headers, h)
			return err
		}))
	return headers, err
}

// guard turns into an error what bbolt does on a damaged page: it panics, or
// faults on its memory map.
func guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errDamaged, cause)
		}
	}()
	return f()
}
