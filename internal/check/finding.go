package check

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// WholeRequest is the Series of a finding about the request itself.
const WholeRequest = -1

// Finding is one broken rule.
type Finding struct {
	Rule     rule.ID
	Severity rule.Severity
	Series   int
	// Field is a path of proto field names, from the series or else the request.
	Field   string
	Message string
	// Reply is how the service refuses this. It is zero for a warning.
	Reply Reply
}

// Label returns the key in a Field such as metric.labels["key"], and the path to its map.
func (f *Finding) Label() (path, key string, ok bool) {
	path, rest, _ := strings.Cut(f.Field, "[")
	key, err := strconv.Unquote(strings.TrimSuffix(rest, "]"))
	return path, key, err == nil
}

// Reply is the service's answer to one fault.
type Reply struct {
	Code  codes.Code
	Text  string
	Scope rule.Scope
}

// FirstError returns the first finding that stops a write, or nil.
func FirstError(findings []Finding) *Finding {
	i := slices.IndexFunc(findings, func(f Finding) bool { return f.Severity == rule.Error })
	if i < 0 {
		return nil
	}
	return &findings[i]
}

// reporter collects findings.
type reporter struct {
	*Checker
	findings []Finding
	tally
	// mute leaves warnings out.
	mute  bool
	index int
	// subject, if set, is named at the start of each message. Describing it sorts its
	// labels, so that is done once.
	subject   *monitoringpb.TimeSeries
	described string
}

// tally counts what rules saw, muted or not. A disabled rule's error counts as a warning.
type tally struct{ errors, warnings int }

// quietSince reports whether checking the same thing again would add no finding.
func (r *reporter) quietSince(before tally) bool {
	return r.errors == before.errors && (r.mute || r.warnings == before.warnings)
}

// refuse reports an error that the service words as reply. The caller may adjust
// the Reply that is returned.
func (r *reporter) refuse(id rule.ID, field, message, reply string) *Reply {
	if r.disabled[id] {
		r.warnings++
		return &Reply{}
	}
	r.errors++
	entry := id.Rule()
	r.add(Finding{Rule: id, Severity: rule.Error, Field: field, Message: message, Reply: Reply{entry.Code, reply, entry.Scope}})
	return &r.findings[len(r.findings)-1].Reply
}

func (r *reporter) warn(id rule.ID, field, message string) {
	r.warnings++
	if !r.mute && !r.disabled[id] {
		r.add(Finding{Rule: id, Severity: rule.Warning, Field: field, Message: message})
	}
}

// refuseUnlessLenient refuses, or under the lenient profile warns if the service
// has been seen to overlook this case.
func (r *reporter) refuseUnlessLenient(overlooked bool, id rule.ID, field, message, reply string) {
	if overlooked && r.lenient {
		r.warn(id, field, message)
		return
	}
	r.refuse(id, field, message, reply)
}

func (r *reporter) add(f Finding) {
	f.Series = r.index
	if r.subject != nil {
		if r.described == "" {
			r.described = series.Describe(r.subject)
		}
		f.Message = r.described + ": " + f.Message
	}
	r.findings = append(r.findings, f)
}

// found reports whether one of the rules has refused since the last Take.
func (r *reporter) found(ids ...rule.ID) bool {
	return slices.ContainsFunc(r.findings, func(f Finding) bool {
		return f.Severity == rule.Error && slices.Contains(ids, f.Rule)
	})
}

// Take returns the findings made since the last call.
func (r *reporter) Take() []Finding {
	findings := r.findings
	r.findings = nil
	return findings
}

// invalid words a refusal as the service words most of them.
func invalid(field, reason string) string {
	return "Field " + field + " had an invalid value: " + reason
}

func invalidValue(field, value, reason string) string {
	return "Field " + field + " had an invalid value of " + strconv.Quote(value) + ": " + reason
}

func labelField(side, key string) string { return side + ".labels[" + strconv.Quote(key) + "]" }

func pointField(point int, rest string) string {
	if rest == "" {
		return "points[" + strconv.Itoa(point) + "]"
	}
	return "points[" + strconv.Itoa(point) + "]." + rest
}

func formatTime(micros int64) string { return time.UnixMicro(micros).UTC().Format(time.RFC3339Nano) }

// between saturates where a subtraction of Durations would overflow.
func between(from, to int64) time.Duration { return time.UnixMicro(to).Sub(time.UnixMicro(from)) }
