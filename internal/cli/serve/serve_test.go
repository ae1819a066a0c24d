package serve

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/relay/status"
	"github.com/tsgate/tsgate/writer"
)

func TestHeapFitsTheSmallestLimit(t *testing.T) {
	const unset = math.MaxInt64
	for _, c := range []struct{ container, goMemLimit, mebibytes int64 }{
		{unset, unset, 281},
		{8 << 30, unset, 281},
		{128 << 20, unset, 78},
		{16 << 20, unset, 24},
		{unset, 100 << 20, 100},
		{unset, 2 << 30, 2048},
		{128 << 20, 2 << 30, 78},
	} {
		assert.Equal(t, c.mebibytes, heapFor(c.container, c.goMemLimit)>>20, c)
	}
}

func TestTokenFileAsUsersSaveIt(t *testing.T) {
	for content, want := range map[string][]string{
		"abc": {"abc"}, " abc\r\n": {"abc"}, "\uFEFFabc\r\n": {"abc"}, "\xff\xfea\x00b\x00c\x00\r\x00\n\x00": {"abc"},
		"# since May\nnew\n\nold\n#older\n#\n": {"new", "old"},
	} {
		path := filepath.Join(t.TempDir(), "token")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		tokens, err := readTokenFile(path)
		require.NoError(t, err)
		assert.Equal(t, want, tokens)
	}
}

func TestLingerEndsWithTheClientOrBeforeTheTimeout(t *testing.T) {
	for connectedFor, left := range map[time.Duration]time.Duration{0: 5 * time.Second, 6 * time.Second: 2 * time.Second, time.Hour: drainTime} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			assert.Equal(t, left, linger(8*time.Second, func() bool { return time.Since(began) < connectedFor }))
		})
	}
}

func TestEverySDKReadsTheSameToken(t *testing.T) {
	assert.Equal(t, "authorization=Bearer%20a%2Bb%2Fc%2C%3B%25%3D", tokenHeader("a+b/c,;%="))
}

func TestLogNeverWaitsForItsReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, pipe := io.Pipe()
		log, closeLog := newLog(pipe, "auto", slog.LevelInfo)
		const lines = 2000
		for range lines {
			log.Warn("a line", slog.String("padding", strings.Repeat("x", 500)))
		}
		go func() {
			closeLog()
			assert.NoError(t, pipe.Close())
		}()

		accounted := 0
		for d := json.NewDecoder(reader); d.More(); {
			var line struct {
				Severity, Message string
				Count             int
			}
			require.NoError(t, d.Decode(&line))
			require.Equal(t, "WARNING", line.Severity)
			require.Equal(t, line.Count == 0, line.Message == "a line")
			accounted += max(1, line.Count)
		}
		assert.Equal(t, lines, accounted)
	})
}

func TestClosingALogGivesUpOnItsReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, pipe := io.Pipe()
		log, closeLog := newLog(pipe, "text", slog.LevelInfo)
		log.Info("a line")
		began := time.Now()
		closeLog()
		assert.Equal(t, flushTime, time.Since(began))
		require.NoError(t, reader.Close())
	})
}

func TestRejectsStopAtTheirSizeAndResumeOnceEmptied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, logged := filepath.Join(t.TempDir(), "rejects.jsonl"), new(bytes.Buffer)
		r, err := openRejects(path, 1000, slog.New(slog.NewTextHandler(logged, nil)))
		require.NoError(t, err)
		save := func(points int) (lines int) {
			for range points {
				r.save(writer.Loss{State: writer.Rejected, Rule: "point-past"})
			}
			synctest.Wait()
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.LessOrEqual(t, len(content), 1000)
			assert.True(t, bytes.HasSuffix(content, []byte("}\n")))
			return bytes.Count(content, []byte("\n"))
		}
		kept := save(100)
		assert.EqualValues(t, 100-kept, r.omitted.Load())

		require.NoError(t, os.Truncate(path, 0))
		time.Sleep(fullFor + time.Second)
		assert.Equal(t, 3, save(3))
		r.close()
		assert.Equal(t, 1, strings.Count(logged.String(), "has reached --rejects-size"))
	})
}

func TestMemoryIsReleasedOnceInEachIdleSpell(t *testing.T) {
	var (
		snapshot    status.Snapshot
		releases    int
		sinceSample time.Duration
	)
	onSample := whenIdle(func() { releases++ })
	wait := func(d time.Duration) {
		for sinceSample += d; sinceSample >= status.SampleInterval; sinceSample -= status.SampleInterval {
			onSample(&snapshot)
		}
	}
	for spell := range 2 {
		for range 10 {
			snapshot.Points++
			wait(time.Minute + time.Second)
		}
		assert.Equal(t, spell, releases, "a client that exports every minute keeps the relay busy")
		wait(20 * time.Second)
		assert.Equal(t, spell+1, releases)
		wait(time.Hour)
		assert.Equal(t, spell+1, releases)
	}
}
