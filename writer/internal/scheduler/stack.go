package scheduler

import "runtime"

// growStack gives a new goroutine the 16 KiB of stack that a gRPC call takes. Otherwise
// the stack grows inside gRPC, where the runtime has many frames to move.
//
//go:noinline
func growStack() {
	var frame [10 << 10]byte
	runtime.KeepAlive(&frame)
}
