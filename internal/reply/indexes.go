package reply

import (
	"slices"
	"strconv"
	"strings"
)

const indexOpen = "timeSeries["

// placeholders are what people put in place of indexes when they paste a reply.
const placeholders = ".… *NnXxi,-"

// A few bytes of text can name a long range, so both are bounded: the indexes
// of a request of unknown size, and how many a whole reply may name.
const (
	assumedSize = 2000
	namedBudget = 1 << 16
)

// indexes reads the list of the `timeSeries[L]` that opens s. Of a list that the
// text's end cuts short, it keeps the whole items; of a faulty one, nothing.
func (p *parser) indexes(s string) (series []int, rest string) {
	s = s[len(indexOpen):]
	rest = strings.TrimLeft(s, "0123456789,-")
	list := s[:len(s)-len(rest)]
	rest, closed := strings.CutPrefix(rest, "]")
	if !closed {
		p.ambiguous = true
		list = list[:max(strings.LastIndexByte(list, ','), 0)]
		if after, ok := strings.CutPrefix(strings.TrimLeft(rest, placeholders), "]"); ok {
			rest = after
		}
	}
	for item := range strings.SplitSeq(list, ",") {
		first, last, ok := parseRange(item)
		if !ok || last >= p.size || last-first >= p.budget {
			p.ambiguous = true
			return nil, rest
		}
		p.budget -= last - first + 1
		series = slices.Grow(series, last-first+1)
		for i := first; i <= last; i++ {
			series = append(series, i)
		}
	}
	slices.Sort(series)
	return slices.Compact(series), rest
}

func parseRange(item string) (first, last int, ok bool) {
	from, to, isRange := strings.Cut(item, "-")
	if !isRange {
		to = from
	}
	first, errFirst := strconv.Atoi(from)
	last, errLast := strconv.Atoi(to)
	return first, last, errFirst == nil && errLast == nil && first <= last
}

// FormatIndexes writes a list as the service does: ascending, with runs of
// three or more as ranges, as in "0-12,15,16".
func FormatIndexes(series []int) string {
	series = slices.Compact(slices.Sorted(slices.Values(series)))
	var items []string
	for len(series) > 0 {
		run := 1
		for run < len(series) && series[run] == series[0]+run {
			run++
		}
		item := strconv.Itoa(series[0])
		if run >= 3 {
			item += "-" + strconv.Itoa(series[run-1])
		} else {
			run = 1
		}
		items, series = append(items, item), series[run:]
	}
	return strings.Join(items, ",")
}
