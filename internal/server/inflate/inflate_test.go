package inflate_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/server/inflate"
)

// forms returns content in each form that clients send. A name starts with its encoding.
func forms(t testing.TB, content []byte) map[string][]byte {
	stream := func(open func(io.Writer) io.WriteCloser, content []byte) []byte {
		var packed bytes.Buffer
		w := open(&packed)
		_, err := w.Write(content)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		return packed.Bytes()
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	require.NoError(t, err)
	gz := func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }
	half := len(content) / 2
	return map[string][]byte{
		"gzip":             stream(gz, content),
		"GZIP two members": slices.Concat(stream(gz, content[:half]), stream(gz, content[half:])),
		"deflate":          stream(func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }, content),
		"zstd streamed":    stream(func(w io.Writer) io.WriteCloser { encoder.Reset(w); return encoder }, content),
		"zstd with size":   encoder.EncodeAll(content, nil),
		"zstd two frames":  encoder.EncodeAll(content[half:], encoder.EncodeAll(content[:half], nil)),
		"snappy block":     snappy.Encode(nil, content),
		"snappy framed":    stream(func(w io.Writer) io.WriteCloser { return snappy.NewBufferedWriter(w) }, content),
	}
}

func body(form string, packed []byte, limit int) ([]byte, error) {
	encoding, _, _ := strings.Cut(form, " ")
	return inflate.Body(encoding, packed, limit, func(size int) ([]byte, error) { return make([]byte, 0, size), nil })
}

func TestContentUpToTheLimitComesBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, size := range []int{1, 1000, 400_000} {
		content := bytes.Repeat([]byte("x"), size)
		for range size / 100 {
			content[random.IntN(size)] = byte(random.Uint32())
		}
		for form, packed := range forms(t, content) {
			for _, limit := range []int{size, 8 << 20} {
				got, err := body(form, packed, limit)
				require.NoError(t, err, form)
				assert.True(t, bytes.Equal(content, got), form)
			}
			_, err := body(form, packed, size-1)
			assert.ErrorIs(t, err, inflate.ErrTooLarge, form)
			_, err = body(form, packed[:len(packed)-1], 8<<20)
			assert.ErrorContains(t, err, "cannot be read as", form)
		}
	}
}

func TestMemoryFollowsTheLimitAndNotTheContent(t *testing.T) {
	const limit = 1 << 20
	for form, packed := range forms(t, make([]byte, 32*limit)) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := body(form, packed, limit)
		runtime.ReadMemStats(&after)
		assert.ErrorIs(t, err, inflate.ErrTooLarge, form)
		assert.Less(t, int(after.TotalAlloc-before.TotalAlloc), 5*limit, form)
	}
}

func TestUnsupportedEncodingIsNamed(t *testing.T) {
	_, err := body("lz4", nil, 1)
	assert.ErrorIs(t, err, inflate.ErrUnsupported)
	assert.EqualError(t, err, `the body's encoding is "lz4", and only gzip, deflate, zstd, snappy are supported`)
}

func FuzzBody(f *testing.F) {
	for form, packed := range forms(f, bytes.Repeat([]byte("tsgate"), 100)) {
		f.Add(form, packed)
	}
	f.Fuzz(func(t *testing.T, form string, packed []byte) {
		content, _ := body(form, packed, 1000)
		assert.LessOrEqual(t, len(content), 1000)
	})
}
