// Package spool keeps points on disk until their outcome is final.
//
// A spool is a folder. This is format 2:
//
//	spool.db            the lock, and the format's version (see marker.go)
//	spool-NUMBER.log    segments, which hold the records
//
//	segment  summary, summary, record, record, ...
//	summary  magic, committed length, live points, in-use flag, CRC
//	record   header, header, body
//	header   magic, copy, length, id, time, body length, body CRC, size, entry count,
//	         method, project, bitmap of live entries, bitmap of unsure entries, CRC
//	body     entries (see entry.go)
//
// Numbers are little-endian, and each CRC is a CRC-32C. Summaries and headers are
// stored twice, so one flipped bit costs at most one body, whose points can still be
// counted. A header's CRC starts from its offset, so when both copies are lost, the
// search for the next header is not misled by bytes inside a body.
//
// Records are appended to the newest segment, and concurrent appends share one sync.
// A body never changes. Settling an entry clears its bit in the headers, in place. That
// needs no free space, and no segment depends on another, so a segment is deleted as soon
// as it has no live entry. Settlements are written late and are not synced: losing one
// only sends a point again.
//
// The summary is rewritten after each sync. Bad bytes within the committed length are
// damage. Bad bytes past it are an append that a crash interrupted, and are no loss.
//
// Compaction and Replace append a new copy of a record under the same id, sync it, and
// then clear the old copy. If a crash leaves both, the later one counts.
//
// A segment is flagged as in use before any of its points can be sent, and Close clears
// the flag. Every entry of a segment that is found flagged is therefore unsure.
//
// Format 1 was one bbolt file. Open migrates it; see migrate.go.
package spool
