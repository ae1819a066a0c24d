package reply_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"pgregory.net/rapid"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/internal/testutil/replytest"
)

// TestMain seeds rapid. The flag -rapid.seed still overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var hostile = rapid.Custom(func(t *rapid.T) string {
	piece := rapid.OneOf(rapid.StringN(0, 4, -1), rapid.SampledFrom([]string{
		"; ", ": ", "timeSeries[7]", `"`, `\`, "{", "}", ")", `"}): `, `": `, "\n", "\xff", internalFault, tooOften,
		"} failed with: ", ` (metric.type="`, "} timeSeries[7]: m{",
	}))
	return strings.Join(rapid.SliceOfN(piece, 0, 6).Draw(t, "pieces"), "")
})

func TestWrittenRepliesReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size = 30
		unnamed := make([]int, size)
		for i := range unnamed {
			unnamed[i] = i
		}
		unnamed = rapid.Permutation(unnamed).Draw(t, "order")

		var refusals []reply.Refusal
		var want causes
		failures := map[codes.Code]int{}
		for range rapid.IntRange(1, 5).Draw(t, "parts") {
			key := hostile.Filter(func(s string) bool { return s != "" }).Draw(t, "key")
			example := fixture.Gauge(0, fixture.Now(), 0)
			example.Metric.Type = hostile.Draw(t, "type")
			example.Metric.Labels = rapid.MapOfN(hostile, hostile, 0, 2).Draw(t, "labels")
			example.Resource.Labels[key] = hostile.Draw(t, "value")
			reasons := map[rule.ID]string{
				rule.LabelKeyFormat:       fmt.Sprintf("Field metric.labels had an invalid value of %q: Label key contains invalid characters.", key),
				rule.LabelUnknown:         fmt.Sprintf("unrecognized metric label %q", key),
				rule.ResourceLabelUnknown: "Unrecognized resource label: " + key,
				rule.SamplingPeriod:       tooOften,
				rule.ServiceTransient:     internalFault,
			}
			id := rapid.SampledFrom([]rule.ID{
				rule.LabelKeyFormat, rule.LabelUnknown, rule.ResourceLabelUnknown, rule.SamplingPeriod, rule.ServiceTransient,
			}).Draw(t, "rule")
			n := rapid.IntRange(1, 6).Draw(t, "series")
			refusals = append(refusals, reply.Refusal{Series: unnamed[:n], Example: example, Code: id.Rule().Code, Reason: reasons[id]})
			want = append(want, cause(id, slices.Sorted(slices.Values(unnamed[:n]))...))
			failures[id.Rule().Code] += n
			unnamed = unnamed[n:]
		}

		st := reply.PartialFailure(size, refusals)
		require.True(t, utf8.ValidString(st.Message()))
		got := reply.FromError(st.Err(), size)
		require.Equal(t, want, replytest.Causes(got), st.Message())
		require.Equal(t, &reply.Summary{Total: size, Written: len(unnamed), Failures: failures}, got.Summary)
		require.False(t, got.Cut, st.Message())
	})
}

func TestUnescapedLabelsAreReadRightlyOrDoubted(t *testing.T) {
	for name, form := range forms {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			message, want := twoParts(form, hostile.Draw(t, "value"))
			if got := reply.Parse(codes.Internal, message, nil, 10); !got.Cut {
				require.Equal(t, want, replytest.Causes(got), message)
			}
		}))
	}
}

// wellFormed matches a reply that stops after a sentence or an index list, or
// inside a word that could be any word: the end of a number or of an echo.
var wellFormed = regexp.MustCompile(`(?:\.\x00(?: |:|;|$)|\x00(?:\.?; |\.?: \S*(?:timeSeries|\{)|\.?$)|\d\.\x00\d|(?:label|metric): \S+\x00|which is \d+\x00)`)

func checkPrefixes(t *testing.T, message string) {
	t.Helper()
	for end := len("One or more T"); end < len(message); end++ {
		got := reply.Parse(codes.InvalidArgument, message[:end], nil, 0)
		require.True(t, got.Partial, message[:end])
		if !got.Cut {
			prefix := strings.TrimSpace(message[:end])
			require.Regexp(t, wellFormed, prefix[len(prefix)-min(len(prefix), 60):]+"\x00"+message[len(prefix):min(len(message), len(prefix)+40)])
		}
	}
}

func TestAPrefixIsCutUnlessWellFormed(t *testing.T) {
	for _, form := range forms {
		message, _ := twoParts(form, "a; b.")
		checkPrefixes(t, message)
	}
	for _, r := range rule.All() {
		for _, text := range messages[r.ID] {
			if r.Scope == rule.OneSeries && !strings.HasPrefix(text, "Errors") {
				checkPrefixes(t, preamble+"timeSeries[1]: "+text)
			}
		}
	}
}

func TestAPrefixOfTheCorpusIsCutUnlessWellFormed(t *testing.T) {
	for _, sample := range replytest.Corpus(t) {
		if strings.HasPrefix(sample.Message, reply.Preamble) {
			checkPrefixes(t, sample.Message)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, form := range forms {
		message, _ := twoParts(form, `a"; }`)
		f.Add(message, uint8(codes.Internal), uint8(10))
	}
	for _, r := range rule.All() {
		for _, text := range messages[r.ID] {
			f.Add(text, uint8(r.Code), uint8(0))
		}
	}
	f.Fuzz(func(t *testing.T, message string, code, size uint8) {
		for _, text := range []string{message, preamble + message} {
			got := reply.Parse(codes.Code(code%17), text, nil, int(size))
			require.NotEmpty(t, got.Parts)
			for _, part := range got.Parts {
				assert.NotEmpty(t, part.Rule.Rule().ID)
				assert.True(t, slices.IsSorted(part.Series))
				assert.Contains(t, text, part.Reason)
				if size > 0 && part.Series != nil {
					assert.Less(t, slices.Max(part.Series), int(size))
				}
			}
		}
	})
}
