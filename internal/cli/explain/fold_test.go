package explain_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/cli/explain"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/replytest"
)

// folders break one line as different programs do.
var folders = map[string]func(line string, width int) []string{
	"terminal": atColumn,
	"terminal, trimmed": func(line string, width int) []string {
		lines := atColumn(line, width)
		for i := range lines {
			lines[i] = strings.TrimRight(lines[i], " ")
		}
		return slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	},
	"page":           func(line string, width int) []string { return betweenWords(line, width, "") },
	"hanging indent": func(line string, width int) []string { return betweenWords(line, width, "    ") },
	"page, long words broken": func(line string, width int) (lines []string) {
		for _, long := range betweenWords(line, width, "") {
			lines = append(lines, atColumn(long, width)...)
		}
		return lines
	},
	"fold -s": func(line string, width int) (lines []string) {
		for runes := []rune(line); len(runes) > 0; {
			n := min(width, len(runes))
			for end := n; len(runes) > width && end > 0; end-- {
				if runes[end-1] == ' ' {
					n = end
					break
				}
			}
			lines, runes = append(lines, string(runes[:n])), runes[n:]
		}
		return lines
	},
}

func atColumn(line string, width int) (lines []string) {
	for chunk := range slices.Chunk([]rune(line), width) {
		lines = append(lines, string(chunk))
	}
	return lines
}

func betweenWords(line string, width int, indent string) []string {
	words := strings.Split(line, " ")
	lines := []string{words[0]}
	for _, word := range words[1:] {
		if last := &lines[len(lines)-1]; len(*last)+1+len(word) <= width || strings.TrimSpace(*last) == "" {
			*last += " " + word
		} else if word != "" {
			lines = append(lines, indent+word)
		}
	}
	return lines
}

func foldAll(text string, width int, folder func(string, int) []string) string {
	var folded strings.Builder
	for line := range strings.SplitSeq(text, "\n") {
		folded.WriteString(strings.Join(folder(line, width), "\n") + "\n")
	}
	return folded.String()
}

// result is what a fold must not change.
func result(all []explain.Found) (lines []string) {
	for _, f := range all {
		lines = append(lines, fmt.Sprint(f.Code, replytest.Causes(f.Reply), f.Summary, f.Dropped))
	}
	return lines
}

// checkFolds prints a status in each wrapper, once and then twice over, and folds it at random widths.
func checkFolds(t *testing.T, st *status.Status, random *rand.Rand) {
	t.Helper()
	for _, wrapper := range []string{"bare", "go", "zap console", "logfmt", "rest", "rest, pretty", "java", "python", "node"} {
		text := wrappers[wrapper].print(st)
		want := result(scan(t, text))
		for _, folder := range slices.Sorted(maps.Keys(folders)) {
			width := 40 + random.IntN(160)
			log, want := foldAll(text, width, folders[folder]), want
			if random.IntN(2) == 0 {
				log, want = log+log, slices.Concat(want, want)
			}
			assert.Equal(t, want, result(scan(t, log)), "%s, %s at %d:\n%s", wrapper, folder, width, log)
		}
	}
}

func TestFoldingChangesNothing(t *testing.T) {
	const order = "Points must be written in order. One or more of the points specified had an older start time than the most recent point."
	random := rand.New(rand.NewPCG(1, 1))
	for _, st := range append(ownStatuses(),
		status.New(codes.InvalidArgument, preamble+order+": timeSeries[0-12,15,16,18-44,47,49,51-199]; Unknown metric: kubernetes.io/till/level: timeSeries[13]"),
		status.New(codes.InvalidArgument, preamble+order+": generic_task{job:till,task_id:,location:global} timeSeries[0-3]: custom.googleapis.com/till/sales{state:open}"),
		status.New(codes.InvalidArgument, preamble+"timeSeries[7-9]: write for resource=k8s_node{node_name:n-1,location:us-east1} failed with: "+tooOften),
		status.New(codes.PermissionDenied, reply.Wording(rule.AccessScope, "")),
		reply.TelemetryFailure([]reply.TelemetryError{{Message: reply.TelemetryNoInstance, Points: 3, Resource: map[string]string{"service.name": "till"}}}),
	) {
		checkFolds(t, st, random)
	}
}

func TestSlowFoldingChangesNothingInTheCorpus(t *testing.T) {
	if testing.Short() {
		t.Skip("folds each reply in 54 ways")
	}
	random := rand.New(rand.NewPCG(2, 2))
	for _, sample := range replytest.Corpus(t) {
		checkFolds(t, sample.Status(), random)
	}
}

func TestDamagedTextIsStillReported(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	var log strings.Builder
	for _, wrapper := range slices.Sorted(maps.Keys(wrappers)) {
		for _, st := range ownStatuses() {
			text := wrappers[wrapper].print(st)
			for range 3 {
				from, to := random.IntN(len(text)), random.IntN(len(text))
				log.WriteString(foldAll(text[:from]+text[to:], 1+random.IntN(300), atColumn))
			}
		}
	}
	assert.Contains(t, textOf(t, log.String()), "sampling-period: ")
	assert.NotEmpty(t, digests(t, log.String()))
}
