package payload

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tsgate/tsgate/internal/payload/internal/chunk"
	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func requireRefusal(t *testing.T, chunks []*Chunk, want, message string) {
	t.Helper()
	require.Equal(t, want, sketch(chunks))
	require.Contains(t, syntaxFaults(chunks)[0], message)
}

func TestNestingLimit(t *testing.T) {
	nested := func(depth int) string { // the series, its metadata and its labels are three levels
		return `{"metadata":{"systemLabels":{"a":` + strings.Repeat("[", depth-3) + strings.Repeat("]", depth-3) + `}}}`
	}
	assert.Equal(t, "[.]", sketch(read(t, JSON, request(nested(input.MaxDepth)))))
	requireRefusal(t, read(t, JSON, request(nested(input.MaxDepth+1), good)), "[x.]", input.TooDeep)
	requireRefusal(t, read(t, JSON, strings.Repeat("[", 100_000)), "!", input.TooDeep)
	requireRefusal(t, read(t, JSON, `{"tsgate":{"a":`+strings.Repeat("[", 100_000)), "[!]", input.TooDeep)
	requireRefusal(t, read(t, Text, "time_series {"+strings.Repeat("a {", 100_000)+goodText), "[x.]", input.TooDeep)

	wrap := func(body []byte, numbers ...protowire.Number) []byte {
		for _, n := range numbers {
			body = protowire.AppendBytes(protowire.AppendTag(nil, n, protowire.BytesType), body)
		}
		return body
	}
	var value []byte
	for range input.MaxDepth {
		value = wrap(value, 1, 6) // in a list, in a value
	}
	requireRefusal(t, read(t, Binary, string(wrap(value, 2, 1, 1, 7, 2))), "[x]", input.TooDeep)
}

func TestGzipFaults(t *testing.T) {
	readPacked := func(data []byte) []*Chunk { return read(t, JSON, string(data)) }
	requireRefusal(t, readPacked(gzipped(t, bytes.Repeat([]byte{' '}, 2*expansionGrace))), "!", "expands more than 500 times")

	packed := gzipped(t, []byte(request(good)+"\n"))
	requireRefusal(t, readPacked(packed[:len(packed)-4]), "[.]!", "damaged or cut short")
	requireRefusal(t, readPacked(packed[:5]), "!", "damaged or cut short")
	assert.Equal(t, "[.][.]", sketch(readPacked(append(packed, packed...))))
}

func TestFaultsOfOneChunkAreBounded(t *testing.T) {
	chunks := read(t, JSON, `{"name":"a"`+strings.Repeat(`,"x":1`, 10*chunk.MaxFaults)+`}`)
	assert.Len(t, syntaxFaults(chunks), chunk.MaxFaults)
}

func TestDocsStateTheLimits(t *testing.T) {
	docs := string(readFile(t, fixture.Testdata("..", "docs", "files.md")))
	for _, size := range []int{input.MaxValueBytes, input.MaxNameDistance, input.MaxBinaryNameDistance, expansionGrace, maxDescriptorsBytes} {
		assert.Contains(t, docs, fmt.Sprintf(" %d MiB", size>>20))
	}
	assert.Contains(t, docs, fmt.Sprintf(" %d levels", input.MaxDepth))
	assert.Contains(t, docs, fmt.Sprintf(" %d times", maxExpansion))
	assert.Contains(t, strings.ReplaceAll(docs, ",", ""), fmt.Sprintf(" %d entries", input.MaxEntries))
	for extension := range formatByExtension {
		assert.Contains(t, docs, "`"+extension+"`")
	}
}
