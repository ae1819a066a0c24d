package filter

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// maxRegexSize bounds the regular expressions of one filter, in characters and operators
// once repeats are written out. Each takes about 100 bytes to compile and run.
const maxRegexSize = 1_000_000

// fullMatch compiles a regular expression that must match a whole value.
func (p *parser) fullMatch(pattern string) (func(string) bool, error) {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if p.regexSize += expandedSize(parsed); p.regexSize > maxRegexSize {
		return nil, fmt.Errorf("the regular expressions have over %d parts once their repeats are written out", maxRegexSize)
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	re.Longest()
	ctx := p.ctx
	return func(value string) bool {
		return slices.Equal(re.FindReaderIndex(interruptible{ctx, strings.NewReader(value)}), []int{0, len(value)})
	}, nil
}

func expandedSize(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += expandedSize(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(1, re.Min, re.Max)
	}
	return size
}

// An interruptible text ends early when its context does. One match can take seconds, and
// package regexp has no other way to stop.
type interruptible struct {
	ctx  context.Context
	text io.RuneReader
}

func (r interruptible) ReadRune() (rune, int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, 0, err
	}
	return r.text.ReadRune()
}
