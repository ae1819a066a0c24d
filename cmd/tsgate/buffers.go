package main

import (
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
)

// gRPC's own pool has no size between 32 KiB and 1 MiB. A full request is about 80 KiB, so
// each would clear and hold a megabyte. The setting is the whole process's and is experimental,
// so only the command makes it, and no package that a user links.
func init() { //nolint:gochecknoinits // gRPC allows it only here
	var sizes []int
	for size := 256; size <= 1<<20; size *= 2 {
		sizes = append(sizes, size)
	}
	experimental.SetDefaultBufferPool(mem.NewTieredBufferPool(sizes...))
}
