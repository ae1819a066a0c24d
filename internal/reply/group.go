package reply

import (
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Refusals collects the refused series of one request, and groups them as the
// service does: series that were refused in the same words share one part.
// The zero value is ready to use.
type Refusals struct {
	parts []Refusal
	index map[wording]int
}

type wording struct {
	code   codes.Code
	reason string
}

// Add records that the series at this position in the request was refused. Add
// each position once. The series supplies the labels that the reply shows, and
// may be nil. Add returns the number of the part that the series joined.
func (r *Refusals) Add(position int, series *monitoringpb.TimeSeries, code codes.Code, reason string) int {
	key := wording{code, reason}
	part, found := r.index[key]
	if !found {
		if r.index == nil {
			r.index = map[wording]int{}
		}
		part = len(r.parts)
		r.index[key] = part
		r.parts = append(r.parts, Refusal{Example: series, Code: code, Reason: reason})
	}
	r.parts[part].Series = append(r.parts[part].Series, position)
	r.parts[part].Failed++
	return part
}

// OverName makes a part also name series that were stored, as the service's
// storage does. The summary still counts them as written.
func (r *Refusals) OverName(part int, stored []int) {
	r.parts[part].Series = append(r.parts[part].Series, stored...)
}

// Parts returns the number of parts so far.
func (r *Refusals) Parts() int { return len(r.parts) }

// Status returns the partial failure for a request of total series, or nil if
// no series was refused.
func (r *Refusals) Status(total int) *status.Status { return PartialFailure(total, r.parts) }
