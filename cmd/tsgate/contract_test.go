package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"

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
	assert.ElementsMatch(t, fixture.Released(t, "flags.txt"), flags, "add a new flag to the newest flags.txt; never remove or change one")
}
