package phrase_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/reply/phrase"
)

func TestAllAgreesWithAPlainSearch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters string, length int) string {
		var b strings.Builder
		for range length {
			b.WriteByte(letters[random.IntN(len(letters))])
		}
		return b.String()
	}
	for range 200 {
		phrases := map[string]string{}
		for range 20 {
			text := word("ab[", phrase.MinLength+random.IntN(3))
			phrases[text] = text
		}
		// The two brackets differ in the same bit as the two cases of a letter.
		text := word("abAB[{", random.IntN(200))
		var want []phrase.Match[string]
		for start := range len(text) {
			for end := min(len(text), start+phrase.MinLength+2); end > start; end-- {
				if value, ok := phrases[strings.ToLower(text[start:end])]; ok {
					want = append(want, phrase.Match[string]{Start: start, End: end, Value: value})
				}
			}
		}
		require.Equal(t, want, slices.Collect(phrase.NewSet(phrases).All(text)))
	}
}
