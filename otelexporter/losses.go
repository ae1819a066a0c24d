package otelexporter

import (
	"fmt"
	"sync"

	"github.com/tsgate/tsgate/validate"
)

// losses counts the points that have been lost since they were last reported.
type losses struct {
	mu     sync.Mutex
	points int
	// first describes the first loss.
	first string
}

func (l *losses) add(rule validate.Rule, message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.points == 0 {
		l.first = fmt.Sprintf("%s (%s)", message, rule)
	}
	l.points++
}

// take returns an error if points have been lost, and starts counting again.
func (l *losses) take() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	points := l.points
	l.points = 0
	switch points {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("1 point was lost: %s", l.first)
	}
	return fmt.Errorf("%d points were lost; the first: %s", points, l.first)
}
