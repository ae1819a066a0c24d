package emulator

import (
	"fmt"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

// A quota counts each project's write requests in the current minute.
type quota struct {
	minute time.Duration
	used   map[string]int
}

// spendQuota counts a write request, and returns a finding if it is over the quota.
// It needs s.mu.
func (s *Server) spendQuota(c *call) *check.Finding {
	limit, q := s.cfg.RequestsPerMinute, &s.quota
	if limit == 0 {
		return nil
	}
	if minute := s.clock.elapsed().Truncate(time.Minute); q.used == nil || minute != q.minute {
		q.minute, q.used = minute, map[string]int{}
	}
	if q.used[c.project]++; q.used[c.project] <= limit {
		return nil
	}
	return &check.Finding{
		Rule: rule.RequestQuota, Severity: rule.Error, Series: check.WholeRequest,
		Message: fmt.Sprintf("the project has sent more than its quota of %d requests in this minute", limit),
		Reply:   check.Reply{Code: codes.ResourceExhausted, Text: reply.Wording(rule.RequestQuota, c.project)},
	}
}
