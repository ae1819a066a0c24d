// Package spool keeps points on disk until their outcome is final, together with the
// records of state that produced them.
//
// A spool is a folder. This is format 3:
//
//	spool.db            the lock, the format's version (marker.go) and the manifest (manifest.go)
//	spool-NUMBER.log    segments, which hold the records
//
//	segment  summary, summary, record, record, ...
//	summary  magic, committed length, live points, in-use flag, CRC
//	record   header, header, body
//	header   magic, copy, length, id, time, body length, body CRC, uncompressed length,
//	         entry count, flags, project, bitmap of live entries, bitmap of unsure entries,
//	         oldest and newest end time, CRC
//	body     compressed entries (entry.go), or the bytes of a record of state (state.go)
//
// Numbers are little-endian, and each CRC is a CRC-32C. Summaries and headers are
// stored twice, so one flipped bit costs at most one body, whose points can still be
// counted. A header's CRC starts from its offset, so when both copies are lost, the
// search for the next header is not misled by bytes inside a body.
//
// A commit is a run of records, of which all but the last are flagged as continued. Commits
// are appended to the newest segment, and concurrent ones share one sync. The summary is
// rewritten after each sync. Bad bytes within the committed length are damage. Past it,
// only whole commits count, up to the first bad byte: the rest is an append that a crash
// interrupted, and is no loss.
//
// A body never changes. Settling an entry clears its bit in the headers, in place. That
// needs no free space, and no segment depends on another, so a segment is deleted as soon
// as nothing in it is live. Settlements are written late and are not synced: losing one
// only sends a point again.
//
// Compaction and Replace append a new copy of a record under the same id, sync it, and
// then clear the old copy. If a crash leaves both, the later one counts.
//
// A segment is flagged as in use before any of its points can be sent, and Close clears
// the flag. Every entry of a segment that is found flagged is therefore unsure.
//
// Format 2 had the same segments, with uncompressed bodies, which are read where they are
// (format2.go). Format 1 was one bbolt file, which Open copies (migrate.go).
package spool
