package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func TestLintOfBuiltInMetricsAndDescriptors(t *testing.T) {
	for _, e := range fixture.ExpectationsIn(t, "builtin") {
		args := []string{e.Path}
		if strings.Contains(e.File, ".service.") {
			args = append(args, "--service")
		}
		descriptors := fixture.Testdata("builtin", "descriptors", e.File)
		if _, err := os.Stat(descriptors); err == nil {
			args = append(args, "--descriptors", descriptors)
		}
		for profile, severity := range map[string]string{"--lenient=false": e.Strict, "--lenient": e.Lenient} {
			t.Run(e.File+profile, func(t *testing.T) {
				got, status := lintAsJSON(t, append([]string{profile}, args...)...)
				if severity == "clean" { // which here allows a warning
					assert.Empty(t, slices.DeleteFunc(got, func(f linted) bool { return f.Severity == "warning" }))
				} else {
					assert.Equal(t, []linted{{e.Request, e.Series, e.Rule, severity}}, got)
				}
				assert.Equal(t, severity == "error", status == exitFaults)
			})
		}
	}
}
