package explain_test

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/cli/explain"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/internal/testutil/replytest"
)

// The expected results are model-labelled.
func TestPastedLogsOfTheCorpus(t *testing.T) {
	for _, folder := range []string{"logs", "incidents"} {
		t.Run(folder, func(t *testing.T) { checkLogs(t, folder) })
	}
}

func checkLogs(t *testing.T, folder string) {
	t.Helper()
	read := func(name string) []byte { return must(os.ReadFile(fixture.Corpus(t, folder, name))) }
	for line := range bytes.Lines(read("expected.jsonl")) {
		var want struct {
			File    string
			Replies int
			Code    codes.Code
			Parts   []replytest.Cause
			Call    explain.Call
		}
		require.NoError(t, json.Unmarshal(line, &want))
		if all := scan(t, string(read(want.File))); assert.Len(t, all, want.Replies, want.File) {
			assert.Equal(t, want.Code, all[0].Code, want.File)
			assert.Equal(t, want.Parts, replytest.Causes(all[0].Reply), want.File)
			if want.Call != "" {
				assert.Equal(t, want.Call, all[0].Call, want.File)
			}
		}
	}
}
