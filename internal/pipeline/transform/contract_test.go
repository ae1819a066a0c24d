package transform

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// The other keys of a configuration file are the flags, which flags.txt holds.
func TestReleasedKeysRemain(t *testing.T) {
	assert.ElementsMatch(t, fixture.Released(t, "transform-keys.txt"), entryKeys, "add a new key to the newest transform-keys.txt; never remove one")
}
