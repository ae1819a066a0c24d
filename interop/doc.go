// Package interop tests tsgate with real Cloud Monitoring clients, and its examples
// add the guard to each exporter. It is a module of its own, so that programs which
// import tsgate do not inherit those clients' dependencies.
//
// `make interop` and `make bench`, in the repository's root, build and run these parts:
//
//	.             Go clients and exporters, in the test's own process
//	differential  the OTLP mappings against Google's exporters
//	stock         the tsgate command with stock programs, and the files in deploy/
//	otelcol       a real OpenTelemetry Collector
//	cmd/counters  a program on the OpenTelemetry SDK, for the tests in stock
//	cmd/interop   the points that clients lose, with and without the guard or the relay
//	cmd/bench     speed and memory, against peers
//
// `make conformance` runs cmd/conformance, which is the only part that calls Google.
package interop
