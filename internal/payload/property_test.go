package payload

import (
	"encoding/json"
	"flag"
	"math"
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"
)

// TestMain fixes the default seed, which -rapid.seed still overrides.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// A filler sets random fields by reflection, so it also covers those that the API has yet to gain.
type filler struct {
	t      *rapid.T
	finite bool // encoding/json has no NaN or infinity, and leaves out -0
}

func (f filler) fill(m protoreflect.Message, depth int) {
	switch known := m.Interface().(type) {
	case *timestamppb.Timestamp:
		known.Seconds = rapid.Int64Range(-62135596800, 253402300799).Draw(f.t, "seconds")
		known.Nanos = rapid.Int32Range(0, 999_999_999).Draw(f.t, "nanos")
		return
	case *anypb.Any:
		inner := rapid.SampledFrom([]proto.Message{&monitoringpb.SpanContext{}, &monitoringpb.DroppedLabels{}}).Draw(f.t, "attachment")
		f.fill(inner.ProtoReflect(), depth)
		require.NoError(f.t, anypb.MarshalFrom(known, inner, proto.MarshalOptions{Deterministic: true}))
		return
	case *structpb.Value:
		known.Kind, f.finite = &structpb.Value_NullValue{}, true
		if depth < 7 {
			field := m.Descriptor().Fields().Get(rapid.IntRange(1, 5).Draw(f.t, "kind"))
			m.Set(field, f.value(field, m.NewField(field), depth))
		}
		return
	}
	for i := range m.Descriptor().Fields().Len() {
		field := m.Descriptor().Fields().Get(i)
		count := rapid.SampledFrom([]int{1, 2, 0, 3}).Draw(f.t, string(field.Name()))
		if field.ContainingOneof() != nil && rapid.Bool().Draw(f.t, "other member") {
			continue
		}
		for range count {
			switch {
			case field.IsMap():
				entries := m.Mutable(field).Map()
				key := protoreflect.ValueOfString(rapid.String().Draw(f.t, "key")).MapKey()
				entries.Set(key, f.value(field.MapValue(), entries.NewValue(), depth))
			case field.IsList():
				list := m.Mutable(field).List()
				list.Append(f.value(field, list.NewElement(), depth))
			case !m.Has(field):
				m.Set(field, f.value(field, m.NewField(field), depth))
			}
		}
	}
}

func (f filler) value(field protoreflect.FieldDescriptor, blank protoreflect.Value, depth int) protoreflect.Value {
	switch field.Kind() {
	case protoreflect.MessageKind:
		f.fill(blank.Message(), depth+1)
		return blank
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(rapid.String().Draw(f.t, "string"))
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(rapid.Bool().Draw(f.t, "bool"))
	case protoreflect.Int32Kind:
		return protoreflect.ValueOfInt32(rapid.Int32().Draw(f.t, "int32"))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOfInt64(rapid.Int64().Draw(f.t, "int64"))
	case protoreflect.EnumKind:
		return protoreflect.ValueOfEnum(protoreflect.EnumNumber(rapid.Int32Range(0, 8).Draw(f.t, "enum")))
	case protoreflect.DoubleKind:
		doubles := rapid.Float64().Filter(func(x float64) bool { return x != 0 || !math.Signbit(x) })
		if !f.finite {
			doubles = rapid.OneOf(doubles, rapid.SampledFrom([]float64{math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1)}))
		}
		return protoreflect.ValueOfFloat64(doubles.Draw(f.t, "double"))
	}
	f.t.Fatalf("the decoders do not know the kind of %s", field.FullName())
	return blank
}

func TestRandomRequestsSurviveEveryEncoding(t *testing.T) {
	type marshal = func(proto.Message) ([]byte, error)
	for name, tc := range map[string]struct {
		format  Format
		marshal marshal
	}{
		"protojson":     {JSON, protojson.Marshal},
		"snake case":    {JSON, protojson.MarshalOptions{UseProtoNames: true, UseEnumNumbers: true, Multiline: true}.Marshal},
		"unpopulated":   {JSON, protojson.MarshalOptions{EmitUnpopulated: true}.Marshal},
		"encoding/json": {JSON, func(m proto.Message) ([]byte, error) { return json.Marshal(m) }},
		"text":          {Text, prototext.Marshal},
		"ASCII text":    {Text, prototext.MarshalOptions{Multiline: true, EmitASCII: true}.Marshal},
		"binary":        {Binary, proto.Marshal},
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			want := &monitoringpb.CreateTimeSeriesRequest{}
			filler{t: t, finite: name == "encoding/json"}.fill(want.ProtoReflect(), 0)
			want.Name += "p"
			data, err := tc.marshal(want)
			require.NoError(t, err)

			chunks := read(t, tc.format, string(data))
			requireSeries(t, want.TimeSeries, chunks)
			require.Len(t, chunks, 1)
			require.Equal(t, want.Name, chunks[0].Name)
		}))
	}
}
