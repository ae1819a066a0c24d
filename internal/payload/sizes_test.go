//go:build !race

package payload

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
)

// jsontext moves its buffer onto itself at each read. That is free, except that the race
// detector walks it, and would take many minutes over one huge string.
func TestSlowSizeLimits(t *testing.T) {
	if testing.Short() {
		t.Skip("reads over 100 MB")
	}
	huge := io.MultiReader(strings.NewReader(`{"timeSeries":[{"unit":"`),
		bytes.NewReader(bytes.Repeat([]byte{'a'}, input.MaxValueBytes)), strings.NewReader(`"},`+good+`]}`))
	requireRefusal(t, collect(t, FromReader("input", huge), JSON), "[x.]", "over 64 MiB")
	requireRefusal(t, read(t, Binary, string(protowire.AppendVarint([]byte{0x12}, input.MaxValueBytes+1))), "[x]", "over 64 MiB")

	counts := func(n int) string {
		return `{"points":[{"value":{"distributionValue":{"bucketCounts":[` + strings.Repeat("0,", n-1) + `0]}}}]}`
	}
	requireRefusal(t, read(t, JSON, request(counts(input.MaxEntries), counts(input.MaxEntries+1))), "[.x]", input.TooMany)

	padded := `{"unit":"` + strings.Repeat("a", 1<<20) + `"},`
	late := read(t, JSON, `{"timeSeries":[`+strings.Repeat("{},", ChunkSize)+strings.Repeat(padded, input.MaxNameDistance>>20)+`{}],"name":"a"}`)
	require.Len(t, syntaxFaults(late), 1)
	assert.Contains(t, syntaxFaults(late)[0], `the name "a" was not applied`)
	assert.False(t, late[len(late)-1].Named)
}
