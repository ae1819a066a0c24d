package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/tsgate/tsgate/internal/cli/connect"
	"github.com/tsgate/tsgate/internal/cli/spooldir"
	"github.com/tsgate/tsgate/internal/relay"
	"github.com/tsgate/tsgate/internal/spool"
	"github.com/tsgate/tsgate/writer"
)

const spoolAdvice = "Give a writable folder with --spool, or run with --no-spool"

const (
	// handOverWait is how long a relay waits for another process to stop delivering the
	// backlog of a folder that it has claimed.
	handOverWait = 3 * time.Second
	// maxBadFolders is how many spools may fail to open before the fault is taken to be the disk's.
	maxBadFolders = 3
)

// A family is the folders whose backlogs are this relay's to deliver.
type family struct {
	// root is empty if there is no spool.
	root string
	// shared is the default folder of earlier releases, or empty under --spool.
	shared string
}

func (o *Options) family() (f family, err error) {
	if o.NoSpool || o.Spool != "" {
		return family{root: o.Spool}, nil
	}
	d := spooldir.Destination{Endpoint: cmp.Or(o.Target.Endpoint, connect.Google), Insecure: o.Target.Insecure, Project: o.Project}
	if f.root, err = d.Default(); err != nil {
		return family{}, fmt.Errorf("there is no folder for the spool: %w", err)
	}
	f.shared, err = d.Shared()
	return f, err
}

func (f family) folders() []string {
	switch {
	case f.root == "":
		return nil
	case f.shared == "":
		return spooldir.Family(f.root)
	}
	return append(spooldir.Family(f.root), f.shared)
}

// openRelay starts the relay in the best free folder. The caller must call release after
// the relay's shutdown.
func (o *Options) openRelay(ctx context.Context) (_ *relay.Relay, _ family, release func(), err error) {
	f, err := o.family()
	if err == nil && f.root != "" {
		o.adoptShared(f)
		var r *relay.Relay
		if r, release, err = o.openInFamily(ctx, f.root); !errors.Is(err, writer.ErrSpool) {
			return r, f, release, err
		}
	}
	switch {
	case err != nil && (len(o.Command) == 0 || o.Spool != ""):
		return nil, f, nil, fmt.Errorf("%w\n%s", err, spoolAdvice)
	case err != nil:
		// The job must run, and its exit status will say if points were lost.
		o.log().Warn("tsgate: there is no usable spool, so points are kept in memory only", slog.String("error", err.Error()), slog.String("fix", spoolAdvice+"."))
	}
	o.Relay.Writer.SpoolDir, o.Relay.Sibling = "", false
	r, err := relay.New(ctx, o.Relay)
	return r, family{}, func() {}, err
}

func (o *Options) openInFamily(ctx context.Context, root string) (_ *relay.Relay, release func(), err error) {
	var failures []error
	for claim, err := range spooldir.Claims(root, slices.Concat([]string{o.GRPC, o.HTTP}, o.Command)) {
		if err != nil {
			return nil, nil, fmt.Errorf("%w: %w", writer.ErrSpool, err)
		}
		o.Relay.Writer.SpoolDir, o.Relay.Sibling = claim.Dir, claim.Sibling
		o.Relay.LastRun = len(o.Command) > 0 || o.DryRun || !spooldir.Lasts(claim.Dir)
		r, err := openClaimed(ctx, claim, o.Relay)
		if err == nil {
			return r, claim.Release, nil
		}
		claim.Release()
		if failures = append(failures, err); !errors.Is(err, writer.ErrSpool) || len(failures) == maxBadFolders {
			return nil, nil, failures[0]
		}
		o.log().Warn("tsgate: a spool cannot be opened, so the relay takes a sibling folder", slog.String("error", err.Error()))
	}
	return nil, nil, fmt.Errorf("%w: every folder in %s is in use", writer.ErrSpool, root)
}

func openClaimed(ctx context.Context, claim *spooldir.Claim, cfg relay.Config) (*relay.Relay, error) {
	for deadline := time.Now().Add(handOverWait); ; time.Sleep(backlogPoll) {
		claim.Announce()
		if r, err := relay.New(ctx, cfg); !errors.Is(err, spool.ErrInUse) || time.Now().After(deadline) {
			return r, err
		}
	}
}

// adoptShared makes an earlier release's default folder the root, unless its backlog is
// another relay's. That backlog then goes before the newer points of the same series, and
// the totals go on from where they were.
func (o *Options) adoptShared(f family) {
	if _, err := os.Lstat(f.root); err == nil || f.shared == "" {
		return
	}
	waiting, err := waitingIn(f.shared, nil)
	if err != nil || o.Project != "" && len(waiting) > 0 && waiting[o.Project] == 0 {
		return
	}
	for project := range waiting {
		if !o.allows(project) {
			return
		}
	}
	if os.Rename(f.shared, f.root) == nil { // otherwise it is delivered where it is
		o.log().Info("tsgate: the default spool of an earlier release is now this relay's", slog.String("from", f.shared), slog.String("spool", f.root))
	}
}

func (o *Options) allows(project string) bool {
	return len(o.Relay.Projects) == 0 || slices.Contains(o.Relay.Projects, project)
}
