//go:build !linux

package spooldir

// Lasts reports whether a folder may outlive this process' container.
func Lasts(string) bool { return true }
