package spool

import "encoding/binary"

func bitIf(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

func appendBytes[T ~string | ~[]byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

// decoder reads fields from a slice. Past the end it sets failed and returns zeros.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.rest, d.failed = nil, true
		return make([]byte, n)
	}
	field := d.rest[:n:n]
	d.rest = d.rest[n:]
	return field
}

func (d *decoder) uint8() uint8   { return d.take(1)[0] }
func (d *decoder) uint16() uint16 { return binary.LittleEndian.Uint16(d.take(2)) }
func (d *decoder) uint32() uint32 { return binary.LittleEndian.Uint32(d.take(4)) }
func (d *decoder) uint64() uint64 { return binary.LittleEndian.Uint64(d.take(8)) }

func (d *decoder) varint() int {
	value, n := binary.Varint(d.rest)
	d.failed = d.failed || n <= 0
	d.take(max(n, 0))
	return int(value)
}

// length never returns more than the bytes that are left, so it is safe to allocate.
func (d *decoder) length() int {
	value, n := binary.Uvarint(d.rest)
	if n <= 0 || value > uint64(len(d.rest)-n) {
		d.rest, d.failed = nil, true
		return 0
	}
	d.take(n)
	return int(value)
}

func (d *decoder) bytes() []byte { return d.take(d.length()) }
