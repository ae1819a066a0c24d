package wire_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tsgate/tsgate/internal/wire"
)

func TestUint(t *testing.T) {
	message := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), math.MaxUint64)
	message = protowire.AppendFixed32(protowire.AppendTag(message, 2, protowire.Fixed32Type), 32)
	message = protowire.AppendFixed64(protowire.AppendTag(message, 300, protowire.Fixed64Type), 64)
	got := map[protowire.Number]uint64{}
	for f := wire.Read(wire.Append(message, 4, []byte("12345678"))); f.Next(); {
		got[f.Number] = f.Uint()
	}
	assert.Equal(t, map[protowire.Number]uint64{1: math.MaxUint64, 2: 32, 300: 64, 4: 0}, got)
}

// FuzzReader compares the reader with the protobuf library.
func FuzzReader(f *testing.F) {
	for _, seed := range []string{"\x0a\x01a\x10\x80\x01", "\x0a\x02a", "\x02\x00", "\x0b\x08\x01\x0c", string(wire.Append(nil, 16, make([]byte, 128)))} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		r := wire.Read(message)
		for len(message) > 0 {
			number, kind, size := protowire.ConsumeField(message)
			if size < 0 || number > protowire.MaxValidNumber {
				require.False(t, r.Next())
				require.Error(t, r.Err)
				return
			}
			require.True(t, r.Next())
			require.Equal(t, []any{number, kind, message[:size]}, []any{r.Number, r.Type, r.Whole()})
			if kind == protowire.BytesType {
				_, _, tag := protowire.ConsumeTag(message)
				value, _ := protowire.ConsumeBytes(message[tag:])
				require.Equal(t, value, r.Value())
			}
			message = message[size:]
		}
		require.False(t, r.Next())
		require.NoError(t, r.Err)
	})
}
