package descriptors

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/cli/terminal"
)

// A Deletion says which descriptors to delete.
type Deletion struct {
	Metric *regexp.Regexp
	// UnusedFor, unless it is zero, keeps each metric that has a point this recent.
	UnusedFor time.Duration
	// Confirmed deletes. Without it, the deletions are only printed.
	Confirmed bool
}

// An outcome is what became of one metric.
type outcome int

const (
	deleted outcome = iota // or would be, if the deletion were confirmed
	inUse
	failed
	outcomes
)

// Delete deletes the descriptors that d selects, with their data. It writes a line for each
// as it goes, and then a summary. It reports whether every one was dealt with. An error
// means that the descriptors could not be listed, that w failed or that ctx ended.
func (p *Project) Delete(ctx context.Context, w io.Writer, d Deletion) (complete bool, err error) {
	all, err := p.userDefined(ctx)
	if err != nil {
		return false, err
	}
	selected := matching(all, d.Metric)
	if len(selected) == 0 {
		_, err := fmt.Fprintf(w, "Nothing matches, of %s in %s. --metric must match the whole type, as '.*/orders' does.\n",
			terminal.Count(len(all), "user-defined descriptor"), p.id)
		return true, err
	}

	var counts [outcomes]int
	for i, descriptor := range selected {
		result, cause := p.deleteIfUnused(ctx, descriptor.GetType(), d)
		counts[result]++
		line := fmt.Sprintf("[%d/%d] %s %s", i+1, len(selected), d.verb(result), terminal.Escape(descriptor.GetType()))
		if cause != nil {
			line += ": " + terminal.Escape(cause.text)
		}
		// A deletion that cannot be reported is the last.
		if _, err := fmt.Fprintln(w, line); err != nil {
			return false, err
		}
		if ctx.Err() != nil || cause != nil && cause.general {
			break
		}
	}
	_, err = fmt.Fprintln(w, d.summary(counts, len(selected)))
	return counts[failed] == 0, errors.Join(ctx.Err(), err)
}

// A failure is why a metric was not dealt with.
type failure struct {
	text string
	// general is set if the next metric would fail in the same way.
	general bool
}

// deleteIfUnused reads just before it deletes, so that a long run does not act on an old answer.
func (p *Project) deleteIfUnused(ctx context.Context, metricType string, d Deletion) (outcome, *failure) {
	if d.UnusedFor > 0 {
		switch used, err := p.hasPoints(ctx, metricType, d.UnusedFor); {
		case err != nil:
			return failed, failureOf(err, "kept, because its points could not be read: ", "roles/monitoring.viewer")
		case used:
			return inUse, nil
		}
	}
	if d.Confirmed {
		if err := p.delete(ctx, metricType); err != nil {
			return failed, failureOf(err, "", "roles/monitoring.editor")
		}
	}
	return deleted, nil
}

func failureOf(err error, lead, role string) *failure {
	code := status.Code(err)
	ofOneMetric := code == codes.InvalidArgument || code == codes.NotFound || errors.Is(err, errIncomplete)
	return &failure{lead + described(err, role).Error(), !ofOneMetric}
}

func (d Deletion) verb(o outcome) string {
	if o == deleted && !d.Confirmed {
		return "would delete"
	}
	return [...]string{deleted: "deleted", inUse: "in use", failed: "failed"}[o]
}

func (d Deletion) summary(counts [outcomes]int, selected int) string {
	done := "deleted"
	if !d.Confirmed {
		done = "to delete"
	}
	parts := []string{terminal.Number(counts[deleted]) + " " + done}
	for _, part := range []struct {
		count int
		words string
	}{{counts[inUse], "in use"}, {counts[failed], "failed"}, {selected - counts[deleted] - counts[inUse] - counts[failed], "not tried"}} {
		if part.count > 0 {
			parts = append(parts, terminal.Number(part.count)+" "+part.words)
		}
	}
	text := terminal.Count(selected, "descriptor") + " matched: " + strings.Join(parts, ", ")
	if !d.Confirmed && counts[deleted] > 0 {
		return text + ".\nNothing was deleted. Add --yes to delete them, with all of their data. That cannot be undone."
	}
	return text + "."
}
