package json

import "github.com/tsgate/tsgate/internal/payload/internal/input"

// A source is what a jsontext.Decoder reads. Python's json module writes NaN and Infinity
// with no quotes, and jsontext has no option for them. So a source can put digits in their
// place, which keeps every offset. The value must then be taken from the window.
type source struct {
	input.Lookahead
	// masks is off until such a word is met, since it costs a pass over every byte.
	masks bool
	// nesting says whether the next byte is in a string.
	nesting brackets
	// wordEnd is the distance from the cursor to the end of the last word.
	wordEnd int
}

func (s *source) Read(p []byte) (int, error) {
	from := s.Next
	n, err := s.Lookahead.Read(p)
	for i := 0; s.masks && i < n; i++ {
		if s.nesting.closedBy(p[i]); !s.nesting.inString && (p[i] == 'N' || p[i] == 'I') {
			s.wordEnd = max(s.wordEnd, from+i+nonFiniteLength(s.In, from+i))
		}
		if from+i < s.wordEnd {
			p[i] = '1'
		}
	}
	return n, err
}

// nonFiniteLength returns the length of the NaN or Infinity that lies offset past the cursor, or 0.
func nonFiniteLength(in *input.Window, offset int) int {
	for _, word := range [...]string{"NaN", "Infinity"} {
		if in.Has(offset, word) {
			return len(word)
		}
	}
	return 0
}
