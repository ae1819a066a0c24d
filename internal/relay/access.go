package relay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/tsgate/tsgate/internal/input/intake"
	"github.com/tsgate/tsgate/internal/series"
)

// otherCallWait is how long a call that is not a write waits for its turn.
const otherCallWait = 5 * time.Second

// maxProjectBytes bounds a name that is kept for as long as its counts are.
const maxProjectBytes = 256

// access decides who may call. The relay lends its credentials to everyone that it lets in.
type access struct {
	// token is a digest, so that a comparison does not show the token's length either.
	// It is nil if no token is needed.
	token      *[sha256.Size]byte
	projects   []string
	otherCalls *semaphore.Weighted
}

func newAccess(cfg Config, b bounds) access {
	a := access{projects: cfg.Projects, otherCalls: semaphore.NewWeighted(int64(b.otherCalls))}
	if cfg.Token != "" {
		a.token = new(sha256.Sum256([]byte(cfg.Token)))
	}
	return a
}

func (a *access) isToken(given string) bool {
	digest := sha256.Sum256([]byte(given))
	return subtle.ConstantTimeCompare(digest[:], a.token[:]) == 1
}

// hasToken reports whether a request needs no token, or has it as a bearer token.
func (a *access) hasToken(ctx context.Context) bool {
	return a.token == nil || slices.ContainsFunc(metadata.ValueFromIncomingContext(ctx, "authorization"), func(header string) bool {
		scheme, token, _ := strings.Cut(header, " ")
		return strings.EqualFold(scheme, "Bearer") && a.isToken(strings.TrimSpace(token))
	})
}

// checkProject returns an error unless callers may use the project.
func (a *access) checkProject(project string) error {
	if len(project) > maxProjectBytes {
		return fmt.Errorf("the project's id has %d bytes, which no real one has", len(project))
	}
	if len(a.projects) == 0 || slices.Contains(a.projects, project) {
		return nil
	}
	return fmt.Errorf("%w: %s is not in its --allow-project", errOtherProject, series.Quote(project))
}

// admit runs before the body of any call to the API is read.
func (r *Relay) admit(ctx context.Context, isWrite bool) (release func(), err error) {
	if !r.access.hasToken(ctx) {
		if isWrite {
			return nil, r.refuseWrite(ctx, errNoToken)
		}
		return nil, r.refuse(ctx, errNoToken)
	}
	leave, err := r.gate.Enter()
	if err != nil || isWrite {
		return leave, r.refuse(ctx, err)
	}
	// The server decodes the other calls itself, outside the gate's bounds on memory.
	waiting, cancel := intake.WithPatience(ctx, otherCallWait)
	defer cancel()
	if r.access.otherCalls.Acquire(waiting, 1) != nil {
		leave()
		return nil, r.refuse(ctx, intake.ErrBusy)
	}
	return func() { r.access.otherCalls.Release(1); leave() }, nil
}

// callerOf names the caller of a request by its host and user agent. The port is left
// out, because it changes with each connection.
func callerOf(ctx context.Context) string {
	host := "unknown host"
	if p, ok := peer.FromContext(ctx); ok {
		if h, _, err := net.SplitHostPort(p.Addr.String()); err == nil {
			host = h
		}
	}
	agent := strings.Join(metadata.ValueFromIncomingContext(ctx, "user-agent"), " ")
	return host + " (" + series.Truncate(strings.ToValidUTF8(cmp.Or(agent, "no user agent"), "\uFFFD"), 100) + ")"
}
