package payload

import (
	"bytes"
	"fmt"
	"io"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/json"
)

// maxDescriptorsBytes bounds a file of descriptors, which is read whole.
const maxDescriptorsBytes = 256 << 20

// A DescriptorFile is the content of a file of metric descriptors.
type DescriptorFile struct {
	Name        string
	Descriptors []*metric.MetricDescriptor
	// Positions has, for each descriptor, where its type is spelled out.
	Positions []Position
}

// ReadDescriptors reads a file of metric descriptors: one, an array or stream
// of them, metricDescriptors.list output, create requests, or the exporter's
// fixture wrapper. A file that holds none is an error, unless it has an empty list of them.
func ReadDescriptors(path string) (*DescriptorFile, error) {
	src := Source{Name: path}
	format := src.resolve(Auto)
	content, err := src.open(format)
	if err != nil {
		return nil, err
	}
	defer content.Close() //nolint:errcheck // nothing was written

	data, err := io.ReadAll(io.LimitReader(content, maxDescriptorsBytes+1))
	if err != nil {
		return nil, readError(path, err)
	}
	if len(data) > maxDescriptorsBytes {
		return nil, fmt.Errorf("%s is over %d MiB, which is the limit for descriptors", path, maxDescriptorsBytes>>20)
	}
	var found []*metric.MetricDescriptor
	switch format {
	case Text:
		found, err = protoDescriptors(data, prototext.UnmarshalOptions{RecursionLimit: input.MaxDepth}.Unmarshal)
	case Binary:
		found, err = protoDescriptors(data, proto.Unmarshal)
	default:
		found, err = json.Descriptors(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if found == nil {
		return nil, fmt.Errorf("%s holds no metric descriptor", path)
	}
	for i, d := range found {
		if d.GetType() == "" {
			return nil, fmt.Errorf("%s: descriptor %d has no type", path, i)
		}
	}
	file := &DescriptorFile{Name: path, Descriptors: found, Positions: make([]Position, len(found))}
	if formats[format].isText {
		file.locate(data)
	}
	return file, nil
}

// locate searches for each type in turn. The protobuf library keeps no positions.
func (f *DescriptorFile) locate(data []byte) {
	at := Position{Line: 1, Column: 1}
	for i, d := range f.Descriptors {
		if n := bytes.Index(data[min(1, len(data)):], []byte(`"`+d.Type+`"`)); n >= 0 {
			at, data = at.After(data[:n+1]), data[n+1:]
		} else {
			data = nil // the file escapes its types, and searching it again for each would be slow
		}
		f.Positions[i] = at
	}
}

func protoDescriptors(data []byte, unmarshal func([]byte, proto.Message) error) ([]*metric.MetricDescriptor, error) {
	var list monitoringpb.ListMetricDescriptorsResponse
	if unmarshal(data, &list) == nil && len(list.MetricDescriptors) > 0 && list.MetricDescriptors[0].GetType() != "" {
		return list.MetricDescriptors, nil
	}
	var create monitoringpb.CreateMetricDescriptorRequest
	if unmarshal(data, &create) == nil && create.GetMetricDescriptor().GetType() != "" {
		return []*metric.MetricDescriptor{create.MetricDescriptor}, nil
	}
	one := &metric.MetricDescriptor{}
	return []*metric.MetricDescriptor{one}, unmarshal(data, one)
}
