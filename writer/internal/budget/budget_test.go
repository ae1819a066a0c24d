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

func points(n int) budget.Load { return budget.Load{Items: n, Bytes: 10 * n} }

func newBudget(limit int) *budget.Budget { return budget.New(points(limit), points(200)) }

func claim(project string, n int) budget.Claim {
	return budget.Claim{Project: project, Items: n, Size: func(int) int { return 10 }}
}

var over = func() budget.Wait {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return budget.Wait{Context: ctx}
}()

// take is for a caller that could wait, and takeNow for one that cannot.
func take(b *budget.Budget, c budget.Claim) int {
	n, _ := b.Take(over, c)
	return n
}

func takeNow(b *budget.Budget, c budget.Claim) int {
	n, _ := b.Take(budget.Wait{Never: true}, c)
	return n
}

func TestOnlyProjectMayUseTheWholeLimitAndNoMore(t *testing.T) {
	b := newBudget(1000)
	b.Release("a", budget.Load{}, true)
	assert.Equal(t, 1000, takeNow(b, claim("a", 2000)))
	assert.Zero(t, takeNow(b, claim("a", 1)))
	assert.True(t, b.Short("a"))
}

func TestEveryProjectGetsAPointAndTheTotalStaysBounded(t *testing.T) {
	b := newBudget(100_000)
	for i := range 20_000 {
		assert.Equal(t, i < 10_000, take(b, claim(fmt.Sprint(i), 200_000)) > 0)
	}
	assert.Less(t, b.Held().Items, 110_000)
}

func TestProjectThatIsBeingDeliveredUsesTheReserve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(8000)
		take(b, claim("stuck", 9000))
		assert.Equal(t, 1, take(b, claim("healthy", 9000)))
		b.Release("healthy", points(1), true)
		assert.Equal(t, 1000, take(b, claim("healthy", 9000)))
		b.Release("healthy", points(1000), true)
		assert.Equal(t, 10, take(b, claim("healthy", 10)))
		b.Paused("healthy")
		assert.Zero(t, take(b, claim("healthy", 1)))

		b.Charge("stuck", points(2000))
		b.Release("healthy", points(10), true)
		assert.Equal(t, 200, take(b, claim("healthy", 9000)), "the reserve is used up")
	})
}

func TestManyProjectsThatDrainShareTheReserve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(8000)
		for i := range 2000 {
			b.Release(fmt.Sprint(i), budget.Load{}, true)
		}
		for i := range 2000 {
			take(b, claim(fmt.Sprint(i), 9000))
		}
		assert.LessOrEqual(t, b.Held().Items, 10_000+2000)
	})
}

func TestNewProjectThatCannotWaitGetsARequestsWorth(t *testing.T) {
	b := newBudget(1000)
	take(b, claim("stuck", 2000))
	assert.Equal(t, 200, takeNow(b, claim("a", 2000)))
	_, overdrawn := b.Excess()
	assert.False(t, overdrawn)
	assert.Equal(t, 200, takeNow(b, claim("b", 2000)))
	excess, overdrawn := b.Excess()
	assert.True(t, overdrawn)
	assert.Equal(t, 1400-1125, excess.Items)
}

func TestAwaitLetsInOnlySoManyNewProjects(t *testing.T) {
	b := newBudget(1000)
	for i := 0; i < 1000 && b.Await(over, fmt.Sprint(i), 10) == nil; i++ {
		b.Charge(fmt.Sprint(i), points(100))
	}
	assert.Equal(t, points(64*100), b.Held())
}

func TestClaimForAll(t *testing.T) {
	b, all := newBudget(10), claim("a", 11)
	all.All = true
	assert.Equal(t, 11, take(b, all), "it can never fit, and nothing else is held")
	b.Release("a", points(10), false)
	assert.Zero(t, take(b, all))
	assert.Equal(t, points(1), b.Held())
}

func TestTakeWaitsForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(10)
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
