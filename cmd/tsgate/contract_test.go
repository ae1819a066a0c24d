package main

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// JSON fields and exit codes are pinned by the scripts, which compare whole outputs.
func TestReleasedFlagsRemain(t *testing.T) {
	var flags []string
	for _, cmd := range commands() {
		flags = append(flags, cmd.Name())
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			flags = append(flags, strings.TrimSpace(cmd.Name()+" --"+f.Name+" "+f.Value.Type()+" "+f.DefValue))
		})
	}
	path := fixture.Testdata("compat", "v1", "flags.txt")
	released, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.ElementsMatch(t, strings.Split(strings.TrimSpace(string(released)), "\n"), flags, "add a new flag to the file; never remove or change one")
}
