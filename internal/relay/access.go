package relay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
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

// Tokens are the bearer tokens that callers may give. With none at all, anyone may call.
type Tokens struct {
	// Write tokens allow every call. With none, anyone may write.
	Write []string
	// Status tokens allow only the status routes.
	Status []string
}

// A tokenSet has digests, so that a comparison does not show a token's length either.
// An empty set lets everyone in.
type tokenSet [][sha256.Size]byte

func newTokenSet(tokens []string) *tokenSet {
	var set tokenSet
	for _, token := range tokens {
		set = append(set, sha256.Sum256([]byte(token)))
	}
	return &set
}

func (s tokenSet) has(given string) bool {
	digest, matches := sha256.Sum256([]byte(given)), 0
	for i := range s {
		matches += subtle.ConstantTimeCompare(digest[:], s[i][:])
	}
	return matches > 0
}

// admits reports whether a request needs no token, or has one as a bearer token.
func (s tokenSet) admits(ctx context.Context) bool {
	return len(s) == 0 || slices.ContainsFunc(metadata.ValueFromIncomingContext(ctx, "authorization"), func(header string) bool {
		scheme, token, _ := strings.Cut(header, " ")
		return strings.EqualFold(scheme, "Bearer") && s.has(strings.TrimSpace(token))
	})
}

// access decides who may call. The relay lends its credentials to everyone that it lets in.
type access struct {
	// writers may call the API, and readers the status routes.
	writers, readers atomic.Pointer[tokenSet]
	projects         []string
	otherCalls       *semaphore.Weighted
}

func newAccess(cfg Config, b bounds) *access {
	a := &access{projects: cfg.Projects, otherCalls: semaphore.NewWeighted(int64(b.otherCalls))}
	a.setTokens(cfg.Tokens)
	return a
}

func (a *access) setTokens(t Tokens) {
	a.writers.Store(newTokenSet(t.Write))
	a.readers.Store(newTokenSet(slices.Concat(t.Write, t.Status)))
}

// SetTokens replaces the tokens, from the next request on.
func (r *Relay) SetTokens(t Tokens) { r.access.setTokens(t) }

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

// withholds reports whether a project's backlog must stay in the spool, and logs that once.
func (r *Relay) withholds(project string) bool {
	if r.access.checkProject(project) == nil {
		return false
	}
	if _, logged := r.warned.LoadOrStore("backlog of "+project, time.Now()); !logged {
		r.log.Warn("tsgate: a backlog stays in the spool, because its project is not in --allow-project", slog.String("project", project),
			slog.String("spool", r.cfg.Writer.SpoolDir), slog.String("fix", "Allow the project, or see `tsgate spool --help`."))
	}
	return true
}

// admit runs before the body of any call to the API is read.
func (r *Relay) admit(ctx context.Context, isWrite bool) (release func(), err error) {
	if !r.access.writers.Load().admits(ctx) {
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
