package writer

import (
	"errors"
	"slices"
	"time"

	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/spool"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

// maxReadRetry is how long a record may fail to be read before it counts as damaged.
const maxReadRetry = 5 * time.Minute

// backlog is the [scheduler.Spool].
type backlog struct{ *engine }

// Read retries an error of the disk, which may pass.
func (b backlog) Read(r *scheduler.Record) ([]*point, error) {
	ctx := r.Write.Context
	for began := time.Now(); ; {
		entries, err := b.spooler.spool.Read(r.ID)
		if err == nil || errors.Is(err, spool.ErrDamaged) || ctx.Err() != nil || time.Since(began) > maxReadRetry {
			return pointsOf(entries, r), err
		}
		b.ledger.log.note(spoolUnreadable, rule.SpoolLost, err.Error(), 1)
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

func (b backlog) MarkUnsure(p *point) {
	b.spooler.spool.MarkUnsure(p.Storage.Record.ID, int(p.Storage.Ordinal))
}

func (b backlog) Left(r *scheduler.Record, points int) {
	b.ledger.recordSpooled(r.Write.Sink.(*pendingWrite), points)
}

func (b backlog) Lost(r *scheduler.Record, points int) {
	b.spooler.spool.Discard(r.ID)
	b.spooler.disk.Release(r.Write.Project, takeOut(r, points), false)
	b.ledger.recordUnreadable(r.Write.Sink.(*pendingWrite), points)
}

// recordUnreadable counts out points whose stored bytes are damaged. An earlier writer may have sent them.
func (l *ledger) recordUnreadable(w *pendingWrite, n int) {
	nameless := &point{Position: prepare.Position{Series: -1, Point: -1}}
	why := scheduler.OwnCause(rule.SpoolLost, "a record in the spool is damaged or missing", nil)
	for ; n > 0; n -= recordPoints {
		l.record(w, outcomesOf(slices.Repeat([]*point{nameless}, min(n, recordPoints)), scheduler.Unknown, why))
	}
}
