package intake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/tsgate/tsgate/internal/server"
	"github.com/tsgate/tsgate/internal/server/inflate"
)

const (
	// firstBuffer is not charged. Limits.Requests bounds it.
	firstBuffer = 16 << 10
	growth      = 8

	// A body must deliver strideBytes, or its end, in every strideTime.
	strideBytes = 128 << 10
	strideTime  = 5 * time.Second
)

// A Body is a request encoded as protobuf, charged to a gate until it is released.
type Body struct {
	Bytes []byte

	budget  *bodyBudget
	charged int
	// overdrawn is set if this is the one body that may pass the budget.
	overdrawn bool
}

// Release gives the body's memory back.
func (b *Body) Release() { b.budget.refund(b) }

// Receive reads a body, inflates it, and turns JSON into protobuf. The format is used
// only for JSON.
func (g *Gate) Receive(ctx context.Context, src server.Body, format Format) (*Body, error) {
	body := &Body{budget: g.bodies}
	if err := g.fill(ctx, body, src); err != nil {
		body.Release()
		if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
			return nil, fmt.Errorf("%w: under %d KiB came in %v", ErrTooSlow, strideBytes>>10, strideTime)
		}
		// net/http reads some of the rest before it answers.
		src.SetDeadline(time.Now().Add(time.Second))
		return nil, err
	}
	src.SetDeadline(time.Time{})
	var err error
	if !inflate.IsIdentity(src.Encoding) {
		err = body.inflate(ctx, src.Encoding, g.limits.Body)
	}
	if err == nil && src.JSON && format.fromJSON != nil {
		err = format.fromJSON(g, ctx, body)
	}
	if err != nil {
		body.Release()
		return nil, err
	}
	return body, nil
}

func (g *Gate) fill(ctx context.Context, body *Body, src server.Body) error {
	most := g.limits.Body
	if src.Size > int64(most) {
		return errBodyOver(most)
	} else if src.Size >= 0 {
		most = int(src.Size)
	}
	paced := &pacedReader{src: src}
	// The buffer has one spare byte, so that the last Read can report the end.
	body.Bytes = make([]byte, 0, min(firstBuffer, most+1))
	for {
		n, err := paced.Read(body.Bytes[len(body.Bytes):cap(body.Bytes)])
		body.Bytes = body.Bytes[:len(body.Bytes)+n]
		switch size := len(body.Bytes); {
		case size > most:
			return errBodyOver(most)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			// The connection is at fault and not the data, so a retry may succeed.
			return fmt.Errorf("%w, or was cut off: %w", ErrTooSlow, err)
		case size == cap(body.Bytes):
			// A wait for memory does not count against the client.
			paced.pause()
			if err := body.grow(ctx, min(size*growth, most+1)); err != nil {
				return err
			}
		}
	}
}

// inflate replaces a compressed body by its content. Both stay charged.
func (b *Body) inflate(ctx context.Context, encoding string, limit int) error {
	packed := b.Bytes
	b.Bytes = nil
	content, err := inflate.Body(encoding, packed, limit, func(size int) ([]byte, error) {
		err := b.grow(ctx, size)
		return b.Bytes, err
	})
	if b.Bytes = content; errors.Is(err, inflate.ErrTooLarge) {
		return errBodyOver(limit)
	}
	return err
}

func errBodyOver(limit int) error {
	return fmt.Errorf("%w: its body is over %d bytes; send its points in several requests", ErrTooLarge, limit)
}

// pacedReader sets a new deadline for each stride of a body.
type pacedReader struct {
	src server.Body
	// left is what remains of the current stride.
	left int
}

func (r *pacedReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		r.left = strideBytes
		r.src.SetDeadline(time.Now().Add(strideTime))
	}
	n, err := r.src.Read(p[:min(len(p), r.left)])
	r.left -= n
	return n, err
}

// pause ends the current stride. The next Read starts another.
func (r *pacedReader) pause() {
	r.left = 0
	r.src.SetDeadline(time.Time{})
}

func (b *Body) grow(ctx context.Context, size int) error {
	if err := b.budget.charge(ctx, b, size-cap(b.Bytes)); err != nil {
		return err
	}
	b.Bytes = append(make([]byte, 0, size), b.Bytes...)
	return nil
}

// bodyBudget is the memory of the bodies in progress. Bodies that each hold a part of
// it and wait for more would wait for ever, so one body at a time may overdraw it.
type bodyBudget struct {
	mu        sync.Mutex
	free      int
	overdrawn bool
	// refunded is closed at the next refund. It is nil while no body waits.
	refunded chan struct{}
}

func (p *bodyBudget) charge(ctx context.Context, body *Body, bytes int) error {
	refunded := p.tryCharge(body, bytes)
	if refunded == nil {
		return nil
	}
	ctx, cancel := WithPatience(ctx, memoryWait)
	defer cancel()
	for ; refunded != nil; refunded = p.tryCharge(body, bytes) {
		select {
		case <-refunded:
		case <-ctx.Done():
			return ErrBusy
		}
	}
	return nil
}

// tryCharge returns nil if the body may grow.
func (p *bodyBudget) tryCharge(body *Body, bytes int) (refunded <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case body.overdrawn:
	case bytes <= p.free:
		p.free -= bytes
		body.charged += bytes
	case !p.overdrawn:
		p.overdrawn, body.overdrawn = true, true
	default:
		if p.refunded == nil {
			p.refunded = make(chan struct{})
		}
		return p.refunded
	}
	return nil
}

func (p *bodyBudget) refund(body *Body) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free += body.charged
	p.overdrawn = p.overdrawn && !body.overdrawn
	body.Bytes, body.charged, body.overdrawn = nil, 0, false
	if p.refunded != nil {
		close(p.refunded)
		p.refunded = nil
	}
}
