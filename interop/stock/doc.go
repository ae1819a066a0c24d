// Package stock tests the tsgate command with stock programs, each a real process: an
// OpenTelemetry Collector, the Go and Node SDKs, Google's Node clients and curl. It also
// checks the files in deploy/. A test skips if its program is not installed.
package stock
