package terminal

import "strconv"

// Number writes a count with commas between its thousands.
func Number[N int | int64](n N) string {
	digits := strconv.FormatInt(int64(n), 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Count writes a count and its noun, in the plural unless there is one.
func Count[N int | int64](n N, noun string) string {
	switch {
	case n == 1 || noun == "series":
	case noun == "retry" || noun == "reply":
		noun = noun[:len(noun)-1] + "ies"
	default:
		noun += "s"
	}
	return Number(n) + " " + noun
}
