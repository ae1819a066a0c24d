package series

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func appendEach(b []byte, l *Labels) []byte {
	for i, key := range l.Keys {
		b = appendLabel(b, key, l.Values[i])
	}
	return b
}

func TestAPrefixGivesTheSameBytesAtEveryLength(t *testing.T) {
	var l Labels
	for keySize := range 2 * maxPrefixedKey {
		for valueSize := range shortLabel + 10 {
			l.load(map[string]string{strings.Repeat("k", keySize): strings.Repeat("v", valueSize), "last": "z"})
			got, longest := l.appendTo([]byte("before"), 0, len(l.Keys))
			require.Equal(t, appendEach([]byte("before"), &l), got, "a key of %d bytes and a value of %d", keySize, valueSize)
			require.Equal(t, max(shortLabel, keySize+valueSize), longest)
		}
	}
}

// BenchmarkLabelPrefixes shows what it buys to encode each label's key only once.
func BenchmarkLabelPrefixes(b *testing.B) {
	var l Labels
	l.load(map[string]string{"cluster_name": "production", "container_name": "server", "location": "us-central1-a", "pod_name": "checkout-7d9f8b6c5d-00001"})
	reuse := make([]byte, 0, 1024)
	reportShare(b, 1000, func() { l.appendTo(reuse, 0, len(l.Keys)) }, func() { appendEach(reuse, &l) })
}
