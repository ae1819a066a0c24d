package check

import (
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/rule"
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
