package descriptor

import (
	"time"

	"github.com/tsgate/tsgate/internal/rule"
)

// Usage is what a project has used of its descriptor quotas.
type Usage struct {
	custom, other int
	// created counts the descriptors made in the minute that began at minuteStart.
	minuteStart int64
	created     int
}

// Count returns how many descriptors count against the same quota as the domain's.
func (u Usage) Count(domain rule.Domain) int {
	if domain == rule.Custom {
		return u.custom
	}
	return u.other
}

// CreatedInMinute returns how many descriptors were made in the minute that holds now.
func (u Usage) CreatedInMinute(now int64) int {
	if max(now-u.minuteStart, u.minuteStart-now) >= time.Minute.Microseconds() {
		return 0
	}
	return u.created
}

// add changes the count of the metric's quota, and reports whether it has one.
func (u *Usage) add(metricType string, change int) bool {
	domain := rule.DomainOf(metricType)
	if domain == rule.Custom {
		u.custom += change
	} else if domain.UserDefined() {
		u.other += change
	}
	return domain.UserDefined()
}

func (u *Usage) noteCreation(now int64) {
	if u.created = u.CreatedInMinute(now) + 1; u.created == 1 {
		u.minuteStart = now
	}
}
