package payload

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
)

// ReadDescriptors reads a file of metric descriptors: one, an array or stream
// of them, metricDescriptors.list output, create requests, or the exporter's
// fixture wrapper. A file that holds none is an error.
func ReadDescriptors(path string) ([]*metric.MetricDescriptor, error) {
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
		found, err = protoDescriptors(data, prototext.UnmarshalOptions{RecursionLimit: maxDepth}.Unmarshal)
	case Binary:
		found, err = protoDescriptors(data, proto.Unmarshal)
	default:
		found, err = jsonDescriptors(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s holds no metric descriptor", path)
	}
	for i, d := range found {
		if d.GetType() == "" {
			return nil, fmt.Errorf("%s: descriptor %d has no type", path, i)
		}
	}
	return found, nil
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

func jsonDescriptors(data []byte) ([]*metric.MetricDescriptor, error) {
	var found []*metric.MetricDescriptor
	dec := jsontext.NewDecoder(bytes.NewReader(data))
	for {
		value, err := dec.ReadValue()
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		if err != nil {
			f := syntaxFlaw(err, data)
			at := Position{1, 1}.after(data[:min(f.offset, len(data))])
			return nil, fmt.Errorf("line %d, column %d: %s", at.Line, at.Column, f.message)
		}
		if found, err = appendDescriptors(found, value, 0); err != nil {
			return nil, err
		}
	}
}

// appendDescriptors unwraps value down to its descriptors.
func appendDescriptors(found []*metric.MetricDescriptor, value jsontext.Value, depth int) ([]*metric.MetricDescriptor, error) {
	// The deepest form is an array of wrappers, each with a list of create requests.
	const deepest = 4
	inner, wrapped, err := unwrapDescriptors(value)
	if err != nil || depth > deepest {
		return nil, fmt.Errorf("descriptor %d: expected an object, or a list of them", len(found))
	}
	for _, v := range inner {
		if found, err = appendDescriptors(found, v, depth+1); err != nil {
			return nil, err
		}
	}
	if wrapped {
		return found, nil
	}
	d := &metric.MetricDescriptor{}
	if err := protojson.Unmarshal(value, d); err != nil {
		return nil, fmt.Errorf("descriptor %d: %s", len(found), protoMessage(err))
	}
	return append(found, d), nil
}

func unwrapDescriptors(value jsontext.Value) (inner []jsontext.Value, wrapped bool, err error) {
	if value.Kind() == '[' {
		err = json.Unmarshal(value, &inner)
		return inner, true, err
	}
	var members map[string]jsontext.Value
	if err := json.Unmarshal(value, &members); err != nil {
		return nil, false, err
	}
	for name, member := range members {
		switch fold(name) {
		case "metricdescriptor", "metricdescriptors", "createmetricdescriptorrequests":
			if member.Kind() != 'n' {
				return []jsontext.Value{member}, true, nil
			}
		}
		wrapped = wrapped || wrapperShape.find(name) >= 0
	}
	return nil, wrapped || len(members) == 0, nil
}
