package emulator

import (
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/reply"
)

// reply returns the answer to a committed request, or nil if there is no refusal to
// give. A series that is both invalid and failed by a fault is named as invalid.
func (r *checkResult) reply(c *call, p *faultPlan, all []*monitoringpb.TimeSeries) *status.Status {
	if r.refused {
		return r.wholeRefusal()
	}
	if p.failed == nil && !slices.ContainsFunc(r.series, func(f []check.Finding) bool { return check.FirstError(f) != nil }) {
		return nil
	}

	var (
		parts  reply.Refusals
		stored []int
		// overNamed is the part that names the stored series too, if any does.
		overNamed = -1
	)
	for i, ts := range all {
		if f := r.refusal(i); f != nil {
			part := parts.Add(i, ts, f.Reply.Code, f.Reply.Text)
			if p.overName && overNamed < 0 && reply.FromStorage(f.Rule) {
				overNamed = part
			}
		} else if fault := p.faultOf(i); fault != nil && fault.hasError() {
			code, text := fault.wording(c.project, ts.GetMetric().GetType())
			if part := parts.Add(i, ts, code, text); fault.OverName {
				overNamed = part
			}
		} else {
			stored = append(stored, i)
		}
	}
	if overNamed >= 0 {
		parts.OverName(overNamed, stored)
	}

	st := parts.Status(len(all))
	if p.noSummary {
		st = status.New(st.Code(), st.Message())
	}
	return withRetryInfo(st, p.retryAfter)
}
