package pipeline

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tsgate/tsgate/internal/commit"
	"github.com/tsgate/tsgate/internal/pipeline/totals"
	"github.com/tsgate/tsgate/internal/state"
)

// A Pipeline owns the state in its writer's spool.
var _ commit.Owner = (*Pipeline)(nil)

// Restore implements [commit.Owner].
func (p *Pipeline) Restore(record []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.damaged = p.store.Restore(record) != nil || p.damaged
}

// Restored implements [commit.Owner].
func (p *Pipeline) Restored(spool commit.Opened) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.damaged = p.damaged || spool.StateDamaged
	if p.damaged {
		p.warn("the totals in the spool are incomplete, and start afresh")
	}
	how := totals.Opening{Damaged: p.damaged}
	if spool.Migrated {
		how.DeltasEnd = readDeltasEnd(p.cfg.SpoolDir)
	}
	p.begin(time.Time{}, nil)
	p.table.Open(how)
	p.restoreID(spool.Migrated)
}

// readDeltasEnd reads the file that spool format 2 kept beside its segments. That has two
// times in nanoseconds, and the second is the end of the latest total of deltas.
func readDeltasEnd(dir string) (micros int64) {
	var start, end int64
	text, _ := os.ReadFile(filepath.Join(dir, "deltas")) // it is missing if there were no deltas
	if _, err := fmt.Sscan(string(text), &start, &end); err != nil {
		return 0
	}
	return end / int64(time.Microsecond)
}

var idKey = state.KeyOf("id")

// restoreID keeps the id of a migrated spool empty. Its series then go on as they were, where
// new ones would each begin with their writer's whole count.
func (p *Pipeline) restoreID(migrated bool) {
	if !p.cfg.NeedsID {
		return
	}
	settings := p.store.Table(state.Settings)
	if stored := settings.Get(idKey); stored != nil {
		p.id = string(stored)
		return
	}
	if !migrated {
		host, _ := os.Hostname() // the suffix is unique without it
		p.id = strings.TrimPrefix(strings.ToValidUTF8(host, "")+"-"+strings.ToLower(rand.Text()[:8]), "-")
	}
	settings.Put(idKey, []byte(p.id))
}

// ID names this pipeline among all that write to a project. It is kept in the spool. It is
// set once the writer is made, if Config.NeedsID is.
func (p *Pipeline) ID() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.id
}

// Recover implements [commit.Owner]. What it changes is committed with the next work.
func (p *Pipeline) Recover(u commit.Undelivered) (held bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.begin(time.Time{}, nil)
	p.learnFromRefusal(&u)
	before := p.table.Counts().Held
	if held = p.table.Recover(u, p.closed); p.table.Counts().Held > before {
		p.wakeUp()
	}
	return held
}
