package budget_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tsgate/tsgate/writer/internal/budget"
)

func points(n int) budget.Load { return budget.Load{Points: n, Bytes: 10 * n} }

func claim(project string, n int) budget.Claim {
	return budget.Claim{Project: project, Points: n, Size: func(int) int { return 10 }}
}

func take(b *budget.Budget, c budget.Claim) int {
	n, _ := b.Take(budget.Wait{Never: true}, c)
	return n
}

func TestOnlyProjectMayUseTheWholeLimit(t *testing.T) {
	b := budget.New(points(1000))
	assert.Equal(t, 1000, take(b, claim("a", 2000)))
	assert.Zero(t, take(b, claim("a", 1)))
	assert.True(t, b.Short("a"))
}

func TestEveryProjectGetsRoomAndTheTotalStaysBounded(t *testing.T) {
	b := budget.New(points(100_000))
	for i := range 2000 {
		assert.Positive(t, take(b, claim(fmt.Sprint(i), 200_000)))
	}
	assert.LessOrEqual(t, b.Held().Points, 125_000+2000)
}

func TestTotalKeepsToTheLimitOnceItIsShared(t *testing.T) {
	b := budget.New(points(1000))
	take(b, claim("first", 1))
	for i := range 20 {
		take(b, claim(fmt.Sprint(i), 2000))
	}
	assert.LessOrEqual(t, b.Held().Points, 1000)
}

func TestProjectThatIsBeingWrittenGetsMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(points(1000))
		for i := range 50 {
			take(b, claim(fmt.Sprint(i), 2000))
		}
		assert.Equal(t, 1, take(b, claim("healthy", 2000)))
		b.Release("healthy", points(1), true)
		assert.Equal(t, 200, take(b, claim("healthy", 2000)))
		b.Release("healthy", points(200), true)
		time.Sleep(time.Minute)
		assert.Less(t, take(b, claim("healthy", 2000)), 5, "it may have become stuck since, and the reserve is used up")
	})
}

func TestClaimForAll(t *testing.T) {
	b, all := budget.New(points(10)), claim("a", 11)
	all.All, all.Strict = true, true
	assert.Zero(t, take(b, all))
	all.Strict = false
	assert.Equal(t, 11, take(b, all), "it can never fit, and nothing else is held")
	b.Release("a", points(10), false)
	assert.Zero(t, take(b, all))
	assert.Equal(t, points(1), b.Held())
}

func TestTakeWaitsForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(points(10))
		take(b, claim("a", 10))
		time.AfterFunc(time.Second, func() { b.Release("a", points(4), false) })
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		n, err := b.Take(budget.Wait{Context: ctx}, claim("a", 10))
		assert.NoError(t, err)
		assert.Equal(t, 4, n)
		_, err = b.Take(budget.Wait{Context: ctx}, claim("a", 10))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}
