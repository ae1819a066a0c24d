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
func (v *verdict) reply(c *call, p *plan, all []*monitoringpb.TimeSeries) *status.Status {
	if v.refused {
		return v.wholeRefusal()
	}
	if p.failed == nil && !slices.ContainsFunc(v.series, func(f []check.Finding) bool { return check.FirstError(f) != nil }) {
		return nil
	}

	var (
		parts  reply.Refusals
		stored []int
		// vague is the part that names the stored series too, if any does.
		vague = -1
	)
	for i, ts := range all {
		if f := v.refusal(i); f != nil {
			part := parts.Add(i, ts, f.Reply.Code, f.Reply.Text)
			if p.overName && vague < 0 && reply.FromStorage(f.Rule) {
				vague = part
			}
		} else if fault := p.faultOf(i); fault != nil && fault.hasError() {
			code, text := fault.wording(c.project, ts.GetMetric().GetType())
			if part := parts.Add(i, ts, code, text); fault.OverName {
				vague = part
			}
		} else {
			stored = append(stored, i)
		}
	}
	if vague >= 0 {
		parts.OverName(vague, stored)
	}

	st := parts.Status(len(all))
	if p.noSummary {
		st = status.New(st.Code(), st.Message())
	}
	return withRetryInfo(st, p.retryAfter)
}
