package state

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/zeebo/xxh3"

	"github.com/tsgate/tsgate/internal/series"
)

// KeyOf returns a key for a name.
func KeyOf(name string) series.Key { return series.Key(xxh3.HashString128(name)) }

// Derive returns a key that depends on another key and a number.
func Derive(key series.Key, n uint64) series.Key {
	var buffer [24]byte
	return series.Key(xxh3.Hash128(Encoder(buffer[:0]).Key(key).Hash(n)))
}

// An Encoder builds a row's value. Each method appends one field.
type Encoder []byte

// Byte appends one byte.
func (e Encoder) Byte(b byte) Encoder { return append(e, b) }

// Uint appends a number that is usually small.
func (e Encoder) Uint(n uint64) Encoder { return binary.AppendUvarint(e, n) }

// Int appends a number that is usually near zero.
func (e Encoder) Int(n int64) Encoder { return binary.AppendVarint(e, n) }

// Float appends a float. Its bytes are reversed, so a round number is short.
func (e Encoder) Float(f float64) Encoder { return e.Uint(bits.ReverseBytes64(math.Float64bits(f))) }

// Hash appends a number whose bits are all in use.
func (e Encoder) Hash(n uint64) Encoder { return binary.LittleEndian.AppendUint64(e, n) }

// Key appends a key.
func (e Encoder) Key(k series.Key) Encoder { return e.Hash(k.Hi).Hash(k.Lo) }

// Bytes appends bytes, after their length.
func (e Encoder) Bytes(b []byte) Encoder { return append(e.Uint(uint64(len(b))), b...) }

// Text appends a string, after its length.
func (e Encoder) Text(s string) Encoder { return append(e.Uint(uint64(len(s))), s...) }

// A Decoder reads the fields that an [Encoder] wrote. Past the end it fails, and gives zeros.
type Decoder struct {
	rest   []byte
	failed bool
}

// NewDecoder returns a decoder of a row's value.
func NewDecoder(value []byte) Decoder { return Decoder{rest: value} }

// Empty reports whether every byte has been read.
func (d *Decoder) Empty() bool { return len(d.rest) == 0 }

// Failed reports whether a field ran past the end.
func (d *Decoder) Failed() bool { return d.failed }

func (d *Decoder) take(n uint64) []byte {
	if n > uint64(len(d.rest)) {
		d.rest, d.failed = nil, true
		return nil
	}
	field := d.rest[:n:n]
	d.rest = d.rest[n:]
	return field
}

// Byte reads one byte.
func (d *Decoder) Byte() byte {
	if b := d.take(1); b != nil {
		return b[0]
	}
	return 0
}

// Uint reads what Encoder.Uint wrote.
func (d *Decoder) Uint() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.rest, d.failed = nil, true
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

// Int reads what Encoder.Int wrote.
func (d *Decoder) Int() int64 {
	n := d.Uint()
	return int64(n>>1) ^ -int64(n&1)
}

// Len reads the length of a list, which Encoder.Uint wrote. It is never more than the bytes
// that are left, so it is safe to allocate.
func (d *Decoder) Len() int { return int(min(d.Uint(), uint64(len(d.rest)))) }

// Float reads a float.
func (d *Decoder) Float() float64 { return math.Float64frombits(bits.ReverseBytes64(d.Uint())) }

// Hash reads what Encoder.Hash wrote.
func (d *Decoder) Hash() uint64 {
	if b := d.take(8); b != nil {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

// Key reads a key.
func (d *Decoder) Key() series.Key { return series.Key{Hi: d.Hash(), Lo: d.Hash()} }

// Bytes reads bytes, which are part of the value and not a copy.
func (d *Decoder) Bytes() []byte { return d.take(d.Uint()) }

// Text reads a string.
func (d *Decoder) Text() string { return string(d.Bytes()) }
