package otlp

import "github.com/tsgate/tsgate/internal/payload/internal/chunk"

// A chunk also ends after about this much input, so that large data points do not
// make it large.
const chunkBytes = 8 << 20

// A chunker turns the parts of one export into the chunks of the open request. It
// leaves out each faulty part with its content, and counts the data points in it.
type chunker struct {
	builder
	out *chunk.Assembler
	// size counts the parts in the current chunk.
	size int

	// skipping is the faulty part whose content is being left out, if its fault is set.
	skipping part
	skipped  int
}

func newChunker(out *chunk.Assembler) *chunker {
	return &chunker{builder: builder{withLayout: true}, out: out}
}

func (c *chunker) put(p *part) {
	if p.message == nil {
		c.out.Fault(p.fault.at, "", p.fault.message)
		return
	}
	level := p.level()
	if c.skipping.fault != nil && level > c.skipping.level() {
		if level == pointLevel {
			c.skipped++
		}
		return
	}
	if c.endSkipping(); c.size >= chunk.ExportSize {
		c.flush()
	}
	c.size++
	if p.fault == nil {
		c.add(p)
	} else if c.skipping = *p; level == pointLevel {
		c.skipped = 1
	}
}

func (c *chunker) endSkipping() {
	if f := c.skipping.fault; f != nil {
		c.out.AddFaultyPoints(c.points, c.skipped, f.at, f.message)
		c.points += c.skipped
		c.skipping, c.skipped = part{}, 0
	}
}

// lose reports a fault that kept some data points from being decoded.
func (c *chunker) lose(f *fault, points int) {
	c.endSkipping()
	c.skipping.fault, c.skipped = f, points
	c.endSkipping()
}

// flush yields the current chunk. The export goes on in the next.
func (c *chunker) flush() {
	c.finish()
	c.out.Continue()
}

// finish completes the current chunk, which the Assembler yields when the request ends.
func (c *chunker) finish() {
	c.out.Current().Export, c.size = c.take(), 0
}
