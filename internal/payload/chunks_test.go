package payload

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func TestALongRequestIsNamedFromItsFirstChunk(t *testing.T) {
	const count = 2*ChunkSize + 1
	series := strings.Join(slices.Repeat([]string{`{"unit":"]}\"name\""}`}, count), ",")
	text := strings.Repeat(`time_series { unit: "} name: 'no'" } `, count)
	for _, tc := range []struct {
		format      Format
		input, name string
	}{
		{JSON, `{"name":"a","timeSeries":[` + series + `]}`, "a"},
		{JSON, `{"timeSeries":[` + series + `] , "tsgate":{"name":"b"}, "name" : "a"}`, "a"},
		{JSON, `{"timeSeries":[` + series + `]}` + "\n" + request(), ""},
		{JSON, `[` + series + `]`, ""},
		{Text, text + `name: "a"`, "a"},
		{Text, text, ""},
		{Binary, strings.Repeat("\x12\x00", count) + "\x1a\x01a", "a"},
	} {
		chunks := read(t, tc.format, tc.input)
		require.Empty(t, syntaxFaults(chunks))
		require.GreaterOrEqual(t, len(chunks), 3)
		for i, c := range chunks[:3] {
			assert.Equal(t, tc.name, c.Name)
			assert.Equal(t, tc.name != "", c.Named)
			assert.Equal(t, []bool{i == 0, i == 2}, []bool{c.First, c.Last})
			assert.Equal(t, i*ChunkSize, c.Series[0].Index)
			assert.Zero(t, c.Request)
		}
	}
	assert.Len(t, read(t, JSON, request(slices.Repeat([]string{good}, ChunkSize)...)), 1)
}

func TestTheCallerMayStop(t *testing.T) {
	long := slices.Repeat([]string{good}, 3*ChunkSize)
	for format, inputs := range map[Format][]string{
		JSON:   {request(long...), strings.Join(long, "\n"), "[" + request(good) + "," + request(good) + "]"},
		Text:   {strings.Repeat(goodText, 3*ChunkSize)},
		Binary: {strings.Repeat("\x12\x00", 3*ChunkSize)},
	} {
		for _, input := range inputs {
			calls := 0
			Read(FromReader("input", strings.NewReader(input)), format)(func(*Chunk, error) bool {
				calls++
				return false
			})
			assert.Equal(t, 1, calls)
		}
	}
}

func TestALineFromAPipeDoesNotWaitForTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		chunks := make(chan *Chunk, 2)
		go func() {
			for c, err := range Read(FromReader(StdinName, r), Auto) {
				assert.NoError(t, err)
				chunks <- c
			}
		}()
		_, err := io.WriteString(w, request(good)+"\n")
		require.NoError(t, err)
		synctest.Wait()
		assert.Len(t, chunks, 1)
		require.NoError(t, w.Close())
	})
}

func TestAReadErrorEndsTheSequence(t *testing.T) {
	src := FromReader("pipe", io.MultiReader(strings.NewReader(request(good)+"\n"), iotest.ErrReader(io.ErrClosedPipe)))
	var errs []error
	for _, err := range Read(src, Auto) {
		errs = append(errs, err)
	}
	require.Len(t, errs, 2)
	assert.NoError(t, errs[0])
	assert.ErrorIs(t, errs[1], io.ErrClosedPipe)
}

// pointsAt returns the text from the caret on.
func pointsAt(c *Chunk, p Position) string {
	line, caret := c.Excerpt(p)
	return line[caret:]
}

func TestLocate(t *testing.T) {
	fields := []string{`metric.type`, `metric.labels["kind"]`, `resource.labels["absent"]`, `points[0].interval.start_time`, `points[0].value.int64_value`, `points[7].value`}
	for file, want := range map[string][]string{
		"rest-request.json":           {`"type": "custom`, `"kind"`, `"labels"`, `"startTime"`, `"int64Value"`, `"points"`},
		"go-encoding-json.json":       {`"type": "custom`, `"kind"`, `"labels"`, `"start_time"`, `"Int64Value"`, `"points"`},
		"go-legacy-angle.txtpb":       {`type:"custom`, `labels:<key:"kind"`, `labels:<key:"job"`, `start_time`, `int64_value`, `points`},
		"java-python-multiline.txtpb": {`type: "custom`, `labels {`, `labels {`, `start_time`, `int64_value`, `points`},
	} {
		path := fixture.Testdata("forms", file)
		lines := strings.Split(string(readFile(t, path)), "\n")
		c := collect(t, Source{Name: path}, Auto)[0]
		for i, field := range fields {
			p := c.Locate(1, field)
			assert.True(t, strings.HasPrefix(lines[p.Line-1][p.Column-1:], want[i]), "%s: %s at %v", file, field, p)
			assert.True(t, strings.HasPrefix(pointsAt(c, p), want[i]), "%s: %s", file, field)
		}
		assert.Contains(t, pointsAt(c, c.Locate(-1, "name"))[:6], "name")
		assert.Contains(t, pointsAt(c, c.Locate(-1, "time_series"))[:6], "time")
		assert.Equal(t, c.Series[0].Position, c.Locate(0, "unit"))
		assert.Equal(t, c.Position, c.Locate(-1, ""))
	}

	c := collect(t, Source{Name: fixture.Testdata("forms", "request.binpb")}, Auto)[0]
	assert.Zero(t, c.Locate(1, "metric.type"))
	assert.Empty(t, pointsAt(c, Position{}))
}

func TestPositionsHoldAcrossBlocksOfOneLine(t *testing.T) {
	const count = 20_000
	series := make([]string, count)
	for i := range series {
		series[i] = fmt.Sprintf(`{"unit":"é😀","metric":{"labels":{"a\"].":"%06d"}}}`, i)
	}
	width := len([]rune(series[0])) + 1
	first := len(`{"name":"projects/p","timeSeries":[`) + len([]rune(`{"unit":"é😀","metric":{"labels":{`)) + 1
	for _, c := range read(t, JSON, "\r\n"+request(series...)) {
		for _, s := range c.Series {
			p := c.Locate(s.Index, `metric.labels["a\"]."]`)
			require.Equal(t, Position{Line: 2, Column: first + s.Index*width}, p)
			line, caret := c.Excerpt(p)
			require.True(t, strings.HasPrefix(line[caret:], fmt.Sprintf(`"a\"].":"%06d"`, s.Index)), line)
			require.LessOrEqual(t, len(line), 200+10)
			require.Equal(t, s.Index > 0, strings.HasPrefix(line, "..."), line)
		}
		require.True(t, strings.HasPrefix(pointsAt(c, c.Locate(-1, "name")), `"name"`))
	}
}

func TestExcerptOfAFault(t *testing.T) {
	c := read(t, JSON, "{\"timeSeries\":[\r\n\t{\"unit\": 5}\r\n]}")[0]
	line, caret := c.Excerpt(c.Series[0].Fault.Position)
	assert.Equal(t, "\t{\"unit\": 5}", line)
	assert.Equal(t, 10, caret)
}

func TestLongSeriesEndAChunkEarly(t *testing.T) {
	long := `{"unit":"` + strings.Repeat("s", 1<<20) + `"}`
	chunks := read(t, JSON, `{"timeSeries":[`+strings.Repeat(long+",", 2)+good+`],"name":"a"}`)
	require.Len(t, chunks, 2)
	assert.Equal(t, "[...]", sketch(chunks))
	assert.Equal(t, "a", chunks[0].Name)
}
