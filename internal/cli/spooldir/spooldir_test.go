package spooldir

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func claim(t *testing.T, root string, identity ...string) *Claim {
	for c, err := range Claims(root, identity) {
		require.NoError(t, err)
		t.Cleanup(c.Release)
		c.Announce()
		return c
	}
	require.FailNow(t, "no folder is free")
	return nil
}

func TestEachDestinationHasItsOwnFolder(t *testing.T) {
	state := t.TempDir()
	t.Setenv("XDG_STATE_HOME", state)
	var want []string
	for _, d := range []Destination{
		{Endpoint: "a:1"}, {Endpoint: "a:2"}, {Endpoint: "a:1", Insecure: true}, {Endpoint: "[::1]:1"},
		{Endpoint: "a:1", Project: "example.com:p"}, {Endpoint: "a:1", Project: "example.com-p"}, {Endpoint: "a:1", Project: strings.Repeat("../", 200)},
	} {
		root, err := d.Default()
		require.NoError(t, err)
		assert.Equal(t, filepath.Join(state, "tsgate"), filepath.Dir(root))
		want = append(want, claim(t, root).Dir, claim(t, root).Dir)
		assert.Equal(t, root, want[len(want)-2], "no other destination has taken it")
	}
	shared, err := Destination{}.Shared()
	require.NoError(t, err)
	require.NoError(t, os.Mkdir(shared, 0o700))

	all, err := Defaults()
	require.NoError(t, err)
	assert.ElementsMatch(t, append(want, filepath.Join(state, "tsgate", "spool")), all)
}

// A relay that computed another name would never find its backlog.
func TestTheDefaultNameNeverChanges(t *testing.T) {
	root, err := Destination{Endpoint: "monitoring.googleapis.com:443", Project: "my-project"}.Default()
	require.NoError(t, err)
	assert.Equal(t, "spool-my-project-monitoring.googleapis.com-443-220381537e45", filepath.Base(root))
}

func TestARelayComesBackToItsFolder(t *testing.T) {
	root := filepath.Join(t.TempDir(), "spool")
	first, second := claim(t, root, "first"), claim(t, root, "second")
	assert.False(t, first.Sibling)
	assert.True(t, second.Sibling)
	first.Release()
	second.Release()

	assert.Equal(t, second.Dir, claim(t, root, "second").Dir)
	assert.Equal(t, root, claim(t, root, "a new one").Dir)
	assert.Equal(t, filepath.Join(root, "sibling-3"), claim(t, root, "first").Dir)
}
