// Package interop tests tsgate with real Cloud Monitoring clients, and its examples
// add the guard to each exporter. It is a module of its own, so that programs which
// import tsgate do not inherit those clients' dependencies.
//
// In this folder:
//
//	(cd testdata/node && npm install)  # optional: the test of npm's client skips without it
//	go test ./...
//	go run ./cmd/interop               # points lost with and without the guard
//	go run ./cmd/bench                 # speed and memory against peers
package interop
