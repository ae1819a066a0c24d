package emulator

import (
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

// storageRules are decided by the service's storage, whose replies over-name.
var storageRules = []rule.ID{rule.PointOrder, rule.StartOrder, rule.SamplingPeriod, rule.ResourceLocation, rule.SeriesCardinality}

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
		parts  partList
		stored []int
		// vague is the part that names the stored series too, if any does.
		vague = -1
	)
	for i, ts := range all {
		if f := v.refusal(i); f != nil {
			part := parts.add(i, ts, f.Reply.Code, f.Reply.Text)
			if p.overName && vague < 0 && slices.Contains(storageRules, f.Rule) {
				vague = part
			}
		} else if fault := p.faultOf(i); fault != nil && fault.hasError() {
			code, text := fault.wording(c.project, ts.GetMetric().GetType())
			if part := parts.add(i, ts, code, text); fault.OverName {
				vague = part
			}
		} else {
			stored = append(stored, i)
		}
	}
	if vague >= 0 {
		part := &parts.refusals[vague]
		part.Failed, part.Series = len(part.Series), append(part.Series, stored...)
	}

	st := reply.PartialFailure(len(all), parts.refusals)
	if p.noSummary {
		st = status.New(st.Code(), st.Message())
	}
	return withRetryInfo(st, p.retryAfter)
}

// A partList gathers the series that failed in the same words into one part.
type partList struct {
	refusals []reply.Refusal
	index    map[wording]int
}

type wording struct {
	code codes.Code
	text string
}

// add returns the position of the part that the series joined.
func (l *partList) add(series int, ts *monitoringpb.TimeSeries, code codes.Code, text string) int {
	part, found := l.index[wording{code, text}]
	if !found {
		if part = len(l.refusals); part == 0 {
			l.index = map[wording]int{}
		}
		l.index[wording{code, text}] = part
		l.refusals = append(l.refusals, reply.Refusal{Example: ts, Code: code, Reason: text})
	}
	l.refusals[part].Series = append(l.refusals[part].Series, series)
	return part
}
