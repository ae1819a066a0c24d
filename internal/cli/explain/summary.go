package explain

import (
	"regexp"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tsgate/tsgate/internal/reply"
)

// summaryCounts collects the fields of a summary, in whatever order they were printed.
type summaryCounts struct {
	total, written       int
	hasTotal, hasWritten bool
	// failed and codes pair up in order.
	failed []int
	codes  []codes.Code
	// inErrors is set once the list of errors has begun. A code before it is the reply's own.
	inErrors  bool
	outerCode codes.Code
}

func (c *summaryCounts) setTotal(value string) {
	if !c.hasTotal {
		c.total, c.hasTotal = leadingNumber(value)
	}
}

func (c *summaryCounts) setWritten(value string) {
	if !c.hasWritten {
		c.written, c.hasWritten = leadingNumber(value)
	}
}

func (c *summaryCounts) addFailed(value string) {
	if n, ok := leadingNumber(value); ok {
		c.failed = append(c.failed, n)
	}
}

func (c *summaryCounts) addCode(value string) {
	switch n, ok := leadingNumber(value); {
	case !ok || n > int(codes.Unauthenticated):
	case c.inErrors:
		c.codes = append(c.codes, codes.Code(n))
	default:
		c.outerCode = codes.Code(n)
	}
}

// replyCode returns the code that stands outside the summary, before or after it.
func (c *summaryCounts) replyCode() codes.Code {
	if c.outerCode == codes.OK && len(c.codes) > len(c.failed) {
		return c.codes[len(c.codes)-1]
	}
	return c.outerCode
}

// summary returns nil if none was printed. Failures whose code is not shown are
// counted under the reply's.
func (c *summaryCounts) summary(code codes.Code) *reply.Summary {
	// A zero count is left out, so a total alone may be a summary cut short.
	if !c.hasTotal || !c.hasWritten && c.failed == nil {
		return nil
	}
	summary := &reply.Summary{Total: c.total, Written: c.written, Failures: map[codes.Code]int{}}
	if c.failed == nil || len(c.codes) < len(c.failed) {
		summary.Failures[code] = summary.Total - summary.Written
		return summary
	}
	// A wrapper may print the summary twice.
	for i, counted := 0, c.written; i < len(c.failed) && counted < c.total; i++ {
		summary.Failures[c.codes[i]] += c.failed[i]
		counted += c.failed[i]
	}
	return summary
}

// packedValue is how Python prints a detail whose type it does not unpack.
var packedValue = regexp.MustCompile(summaryType + `"?\s*(value: ?"(?:[^"\\]|\\.)*")`)

// packedSummary returns the summary that Python printed as bytes, or nil.
func packedSummary(details string) *reply.Summary {
	if !strings.Contains(details, "type_url") {
		return nil
	}
	var (
		packed  wrapperspb.BytesValue
		summary monitoringpb.CreateTimeSeriesSummary
	)
	m := packedValue.FindStringSubmatch(details)
	if m == nil || prototext.Unmarshal([]byte(m[1]), &packed) != nil || proto.Unmarshal(packed.GetValue(), &summary) != nil {
		return nil
	}
	return reply.SummaryOf(&summary)
}
