// Package repo has no code. Its tests hold the repository as a whole to its promises:
// which package may import which, and that the manual is true.
package repo
