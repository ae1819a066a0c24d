package emulator_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/emulator"
)

var specs = map[string]emulator.Fault{
	"unavailable,every=5":                       {Code: codes.Unavailable, Every: 5},
	" DeadlineExceeded , skip = 2, count=1,":    {Code: codes.DeadlineExceeded, Skip: 2, Count: 1},
	"code=CANCELLED,rate=0.5":                   {Code: codes.Canceled, Rate: 0.5},
	"rule=request-quota,for=2s,period=1m":       {Rule: "request-quota", For: 2 * time.Second, Period: time.Minute},
	"internal,fraction=.1,over-name,no-summary": {Code: codes.Internal, Fraction: 0.1, OverName: true, NoSummary: true},
	"point-late,metric=a.b/c,project=p":         {Rule: "point-late", MetricType: "a.b/c", Project: "p"},
	"aborted,retry-after=1s,message=a, b=c":     {Code: codes.Aborted, RetryAfter: time.Second, Message: "a, b=c"},
	"hang,after-commit,latency=50ms":            {Hang: true, AfterCommit: true, Latency: 50 * time.Millisecond},
	"drop,method=ListTimeSeries":                {Drop: true, Method: "ListTimeSeries"},
}

func TestParseFault(t *testing.T) {
	unset := map[string]bool{}
	for field := range reflect.TypeFor[emulator.Fault]().Fields() {
		unset[field.Name] = true
	}
	for spec, want := range specs {
		got, err := emulator.ParseFault(spec)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		for field, value := range reflect.ValueOf(got).Fields() {
			if !value.IsZero() {
				delete(unset, field.Name)
			}
		}
	}
	assert.Empty(t, unset, "every field has a text form")
}

func TestParseFaultSaysWhatIsWrong(t *testing.T) {
	for spec, want := range map[string]string{
		"":                              "does nothing",
		"every=5":                       "does nothing",
		"overloaded":                    `"overloaded" is not a rule id, a gRPC code or one of`,
		"point-order":                   "not an error that can be injected",
		"code=OK":                       "gRPC error code",
		"internal,unavailable":          "code is given twice",
		"internal,count=0":              "count: want a whole number above 0",
		"internal,rate=0":               "rate: want a number above 0",
		"internal,rate=NaN":             "rate: want a number above 0",
		"internal,fraction=10%":         "such as 0.25",
		"latency=50":                    "such as 2s",
		"internal,period=5s":            `needs a shorter "for"`,
		"internal,hang":                 "only one of those",
		"hang=false":                    "takes no value",
		"hang,fraction=0.5":             "needs a rule or a code",
		"internal,method=Write":         "not a method",
		"internal,project=projects/p":   "bare id",
		"list-filter,fraction=0.5":      "only a write of points can fail in part",
		"internal,metric=,fraction=0.5": "metric: needs a value",
	} {
		_, err := emulator.ParseFault(spec)
		assert.ErrorContains(t, err, want, spec)
	}
}

func FuzzParseFault(f *testing.F) {
	for spec := range specs {
		f.Add(spec)
	}
	f.Fuzz(func(t *testing.T, spec string) {
		fault, err := emulator.ParseFault(spec)
		if err != nil {
			return
		}
		again, err := emulator.ParseFault(fault.String())
		require.NoError(t, err)
		require.Equal(t, fault, again)
	})
}
