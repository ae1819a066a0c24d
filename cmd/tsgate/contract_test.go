package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// JSON fields and exit codes are pinned by the scripts, which compare whole outputs.
func TestReleasedFlagsRemain(t *testing.T) {
	var flags []string
	var add func(name string, cmd *cobra.Command)
	add = func(name string, cmd *cobra.Command) {
		flags = append(flags, name)
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			flags = append(flags, strings.TrimSpace(name+" --"+f.Name+" "+f.Value.Type()+" "+f.DefValue))
		})
		for _, sub := range cmd.Commands() {
			add(name+" "+sub.Name(), sub)
		}
	}
	for _, cmd := range commands() {
		add(cmd.Name(), cmd)
	}
	assert.ElementsMatch(t, fixture.Released(t, "flags.txt"), flags, "add a new flag to the newest flags.txt; never remove or change one")
}
