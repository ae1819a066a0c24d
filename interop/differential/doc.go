// Package differential gives the same seeded random metrics to Google's exporters and to
// tsgate's mappings, and compares the series. The differences that docs/mappings.md lists
// are pinned one by one.
package differential
