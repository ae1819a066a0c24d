package spool

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
)

// The marker is the file that format 1 kept its records in. It is now a minimal bbolt
// database that holds only meta/version, so an older tsgate asks to be upgraded and does
// not start an empty spool. Its four pages fit in one disk sector, so writing it over a
// format 1 file is atomic.
const (
	markerName = "spool.db"
	version    = "3"

	markerPageSize = 128
	markerSector   = 4 * markerPageSize
	// markerLength is the least that bbolt opens.
	markerLength = 4096
	// markerTolerance is how many bytes may differ in a marker that is taken as damaged.
	// A marker of another version differs in two 8-byte checksums.
	markerTolerance = 4
)

// marker returns the file's bytes in a format, with a blank manifest.
func marker(version string) []byte {
	const freelistPage, rootPage, pages = 2, 3, 4
	b := make([]byte, markerLength)
	put := func(page int, fields ...any) {
		at := b[:page*markerPageSize]
		for _, field := range fields {
			at, _ = binary.Append(at, binary.NativeEndian, field) // every field has a fixed size
		}
	}
	for page := range 2 {
		// The version is in the transaction id too, where a checksum covers it.
		meta := boltMeta{
			Magic: boltMagic, Version: boltVersion, PageSize: markerPageSize,
			Root: boltBucket{Root: rootPage}, Freelist: freelistPage, Pages: pages, Transaction: 2*uint64(version[0]) + uint64(page),
		}
		meta.Checksum = meta.sum()
		put(page, boltPage{ID: uint64(page), Flags: metaPageFlag}, meta)
	}
	put(freelistPage, boltPage{ID: freelistPage, Flags: freelistPageFlag})
	bucketLength := boltBucketSize + boltPageSize + boltElementSize + len(versionKey) + len(version)
	put(rootPage,
		boltPage{ID: rootPage, Flags: leafPageFlag, Count: 1},
		boltLeaf{Flags: bucketFlag, Position: boltElementSize, KeySize: uint32(len(metaBucket)), ValueSize: uint32(bucketLength)}, []byte(metaBucket),
		boltBucket{}, boltPage{Flags: leafPageFlag, Count: 1},
		boltLeaf{Position: boltElementSize, KeySize: uint32(len(versionKey)), ValueSize: uint32(len(version))}, []byte(versionKey+version))
	return b
}

// markerDistance returns how many bytes of the file's first sector differ from a marker's.
func markerDistance(file *os.File, version string) (differences int, err error) {
	got := make([]byte, markerSector)
	if _, err := file.ReadAt(got, 0); err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	for i, want := range marker(version)[:markerSector] {
		if got[i] != want {
			differences++
		}
	}
	return differences, nil
}

// writeMarker makes the file a marker, unless it is one. It overwrites the file in place,
// because the lock belongs to the file and not to its name.
func writeMarker(file *os.File) error {
	differences, err := markerDistance(file, version)
	if err != nil || differences == 0 {
		return err
	}
	if _, err := file.WriteAt(marker(version)[:markerSector], 0); err != nil {
		return err
	}
	// The manifest then replaces the rest of a format 1 file, which is needed until this is durable.
	return file.Sync()
}
