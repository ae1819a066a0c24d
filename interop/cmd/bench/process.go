package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// processCPU returns the CPU time that another process has used.
func processCPU(pid int) (time.Duration, error) {
	const schedulerClock = 2
	var now unix.Timespec
	// The clock's id is made as clock_getcpuclockid(3) makes it.
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &now)
	return time.Duration(now.Nano()), err
}

// Fields of /proc/PID/status.
const (
	resident     = "VmRSS"
	peakResident = "VmHWM"
	// anonymous leaves out the pages of files, such as the program and its spool, which the kernel can take back.
	anonymous = "RssAnon"
)

// processMemory returns one of those fields, in bytes.
func processMemory(pid int, field string) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	match := regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		return 0, fmt.Errorf("process %d has no %s", pid, field)
	}
	kib, err := strconv.ParseInt(string(match[1]), 10, 64)
	return kib << 10, err
}

// watchMemory samples a process's anonymous memory, because Linux keeps no peak of it.
// The function that it returns stops the sampling and gives the peak. It also gives an error if the process has ended.
func watchMemory(pid int) (peak func() (int64, error)) {
	var (
		highest    int64
		err        error
		stop, done = make(chan struct{}), make(chan struct{})
	)
	go func() {
		defer close(done)
		for tick := time.Tick(20 * time.Millisecond); err == nil; {
			var now int64
			now, err = processMemory(pid, anonymous)
			highest = max(highest, now)
			select {
			case <-tick:
			case <-stop:
				return
			}
		}
	}()
	return func() (int64, error) {
		close(stop)
		<-done
		return highest, err
	}
}
