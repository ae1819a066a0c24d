// Package inflate decompresses the body of a request within a limit.
//
// It works on a body that has arrived whole, and writes straight into the caller's
// buffer. So a slow client holds no decoder, and zstd needs no window of its own, which
// for a Collector's body would be 8 MiB.
package inflate

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

// Encodings lists the supported encodings, as a header would.
const Encodings = "gzip, deflate, zstd, snappy"

var (
	// ErrTooLarge means that the content is over the limit.
	ErrTooLarge = errors.New("the content is over the limit")
	// ErrUnsupported means that the encoding is not one of Encodings.
	ErrUnsupported = errors.New("only " + Encodings + " are supported")
)

// A decoder appends the content of packed to an empty buffer. It returns ErrTooLarge if
// the content does not fit in the buffer's capacity.
type decoder func(buffer, packed []byte) ([]byte, error)

// snappyMagic starts snappy's framed format. No valid block starts with it.
const snappyMagic = "\xff\x06\x00\x00sNaPpY"

// IsIdentity reports whether an encoding means that there is no compression.
func IsIdentity(encoding string) bool {
	return encoding == "" || strings.EqualFold(encoding, "identity")
}

// Body returns the content of packed, which may have at most limit bytes.
//
// newBuffer must return an empty buffer with room for size bytes. It is called again if
// the content does not fit, and the earlier buffer is then no longer in use. Its error
// is returned as it is.
func Body(encoding string, packed []byte, limit int, newBuffer func(size int) ([]byte, error)) ([]byte, error) {
	decode, size := choose(encoding, packed)
	if decode == nil {
		return nil, fmt.Errorf("the body's encoding is %.40q, and %w", encoding, ErrUnsupported)
	}
	for {
		buffer, err := newBuffer(int(min(size, uint64(limit))))
		if err != nil {
			return nil, err
		}
		room := min(cap(buffer), limit)
		switch content, err := decode(buffer[:0:room], packed); {
		case err == nil:
			return buffer[:copy(buffer[:room], content)], nil
		case !errors.Is(err, ErrTooLarge):
			return nil, fmt.Errorf("the body cannot be read as %s: %w", encoding, err)
		case room == limit:
			return nil, err
		}
		size = 4 * uint64(room+1)
	}
}

// choose returns an encoding's decoder, or nil, and the likely size of the content.
func choose(encoding string, packed []byte) (_ decoder, size uint64) {
	const usualRatio = 16
	size = usualRatio * uint64(len(packed))
	switch strings.ToLower(encoding) {
	case "gzip":
		if bytes.HasPrefix(packed, []byte("\x1f\x8b")) && len(packed) >= 4 {
			size = uint64(binary.LittleEndian.Uint32(packed[len(packed)-4:]))
		}
		return streamed(func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }), size
	case "deflate", "zlib":
		return streamed(func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) }), size
	case "zstd":
		if header := new(zstd.Header); header.Decode(packed) == nil && header.HasFCS {
			size = header.FrameContentSize
		}
		return zstdFrames, size
	case "snappy", "x-snappy-framed":
		// gRPC and older Collectors use the framed format. Prometheus sends one block.
		if bytes.HasPrefix(packed, []byte(snappyMagic)) {
			return streamed(func(r io.Reader) (io.Reader, error) { return snappy.NewReader(r), nil }), size
		}
		size, _ = binary.Uvarint(packed)
		return snappyBlock, size
	}
	return nil, 0
}

func streamed(open func(io.Reader) (io.Reader, error)) decoder {
	return func(buffer, packed []byte) ([]byte, error) {
		r, err := open(bytes.NewReader(packed))
		for err == nil && len(buffer) < cap(buffer) {
			var n int
			n, err = r.Read(buffer[len(buffer):cap(buffer)])
			buffer = buffer[:len(buffer)+n]
		}
		if err == nil { // the buffer is full, so the content must end here
			if _, err = io.ReadFull(r, make([]byte, 1)); err == nil {
				return nil, ErrTooLarge
			}
		}
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return buffer, err
	}
}

func snappyBlock(buffer, packed []byte) ([]byte, error) {
	if size, err := snappy.DecodedLen(packed); err == nil && size > cap(buffer) {
		return nil, ErrTooLarge
	}
	return snappy.Decode(buffer[:cap(buffer)], packed)
}

// zstdFrames does not reuse its decoder. A decoder holds a channel, which would tie it
// to the first synctest bubble that ran an emulator.
func zstdFrames(buffer, packed []byte) ([]byte, error) {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true)) // the options are valid
	defer d.Close()
	content, err := d.DecodeAll(packed, buffer)
	// A block that runs past the end of the buffer gives the error of a damaged block.
	const maxBlock = 128 << 10
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || err != nil && len(content)+maxBlock > cap(buffer) {
		return nil, ErrTooLarge
	}
	return content, err
}
