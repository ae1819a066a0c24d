package send

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
)

// runs are sorted lists of points, end to end in one temporary file.
type runs struct {
	file *os.File
	// ends has the offset at which each run ends.
	ends []int64
}

// runHeader comes before each point's record in the file.
type runHeader struct {
	End           int64
	Head          uint64
	Order, Length int64
}

func sortError(err error) error {
	return fmt.Errorf("the input is too large to sort in memory, and a temporary file failed; set TMPDIR to a folder with room: %w", err)
}

func (r *runs) add(sorted []heldPoint) (err error) {
	if r.file == nil {
		if r.file, err = os.CreateTemp("", "tsgate-sort-"); err != nil {
			return sortError(err)
		}
		// A process that is killed then leaves nothing behind. On Windows this fails, and close does it.
		_ = os.Remove(r.file.Name())
	}
	out := bufio.NewWriterSize(r.file, 1<<20)
	for _, p := range sorted {
		header, _ := binary.Append(out.AvailableBuffer(), binary.LittleEndian, runHeader{p.end, p.head, int64(p.order), int64(len(p.record))})
		_, _ = out.Write(header) // Flush reports an error
		_, _ = out.Write(p.record)
	}
	err = out.Flush()
	end, seekErr := r.file.Seek(0, io.SeekCurrent)
	if err = errors.Join(err, seekErr); err != nil {
		return sortError(err)
	}
	r.ends = append(r.ends, end)
	return nil
}

func (r *runs) close() {
	if r.file != nil {
		_ = r.file.Close() // nothing in it is needed any more
		_ = os.Remove(r.file.Name())
	}
}

// A cursor is the next point of a run.
type cursor struct {
	heldPoint
	// next returns io.EOF after the last point.
	next func() (heldPoint, error)
}

// merge yields the points of the runs and of one more sorted list, in order.
func (r *runs) merge(last []heldPoint) iter.Seq2[heldPoint, error] {
	return func(yield func(heldPoint, error) bool) {
		var cursors []cursor // sorted
		advance := func(next func() (heldPoint, error)) bool {
			p, err := next()
			if errors.Is(err, io.EOF) {
				return true
			} else if err != nil {
				yield(p, sortError(err))
				return false
			}
			at, _ := slices.BinarySearchFunc(cursors, p, func(c cursor, p heldPoint) int { return compareHeld(c.heldPoint, p) })
			cursors = slices.Insert(cursors, at, cursor{p, next})
			return true
		}
		ok, start := advance(listReader(last)), int64(0)
		for _, end := range r.ends {
			ok, start = ok && advance(runReader(io.NewSectionReader(r.file, start, end-start))), end
		}
		for ok && len(cursors) > 0 {
			first := cursors[0]
			cursors = slices.Delete(cursors, 0, 1)
			ok = yield(first.heldPoint, nil) && advance(first.next)
		}
	}
}

func listReader(points []heldPoint) func() (heldPoint, error) {
	return func() (p heldPoint, err error) {
		if len(points) == 0 {
			return p, io.EOF
		}
		p, points[0], points = points[0], heldPoint{}, points[1:]
		return p, nil
	}
}

func runReader(run io.Reader) func() (heldPoint, error) {
	in := bufio.NewReaderSize(run, 64<<10)
	return func() (heldPoint, error) {
		var h runHeader
		if err := binary.Read(in, binary.LittleEndian, &h); err != nil {
			return heldPoint{}, err
		}
		p := heldPoint{h.End, h.Head, int(h.Order), make([]byte, h.Length)}
		_, err := io.ReadFull(in, p.record)
		return p, err
	}
}
