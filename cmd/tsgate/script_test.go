package main

import (
	"errors"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

var update = flag.Bool("update", false, "rewrite the files that scripts compare with cmp")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"tsgate": main})
}

// TestScript runs testdata/script/*.txtar. Beside testscript's own commands and
// variables, a script has:
//
//	exits CODE PROGRAM ARG...   run a program, which must exit with CODE
//	$TESTDATA                   the repository's testdata folder
//	$NOW                        the time at which those payloads are judged
//
// No script can find credentials: HOME is empty, and the metadata server is a
// stub that knows nothing.
func TestScript(t *testing.T) {
	metadata := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(metadata.Close)

	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		RequireExplicitExec: true,
		RequireUniqueNames:  true,
		UpdateScripts:       *update,
		Cmds:                map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
		Setup: func(env *testscript.Env) error {
			home := filepath.Join(env.WorkDir, ".home")
			env.Setenv("HOME", home)
			env.Setenv("GCE_METADATA_HOST", metadata.Listener.Addr().String())
			env.Setenv("TESTDATA", fixture.Testdata())
			env.Setenv("NOW", (&timeValue{fixture.Now()}).String())
			return os.Mkdir(home, 0o700)
		},
	})
}

func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits CODE PROGRAM ARG...")
	}
	want, err := strconv.Atoi(args[0])
	ts.Check(err)

	got := 0
	err = ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if got != want {
		ts.Fatalf("exit code %d, want %d", got, want)
	}
}
