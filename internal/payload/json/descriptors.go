package json

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
	"github.com/tsgate/tsgate/internal/payload/internal/schema"
)

// Descriptors decodes the metric descriptors in a JSON file, whatever is around them.
func Descriptors(data []byte) ([]*metric.MetricDescriptor, error) {
	var found []*metric.MetricDescriptor
	dec := jsontext.NewDecoder(bytes.NewReader(data))
	for {
		value, err := dec.ReadValue()
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		if err != nil {
			f := jsonlex.SyntaxError(err, data)
			at := input.Position{Line: 1, Column: 1}.After(data[:min(f.Offset, len(data))])
			return nil, fmt.Errorf("line %d, column %d: %s", at.Line, at.Column, f.Message)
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
		return nil, fmt.Errorf("descriptor %d: %s", len(found), schema.LibraryMessage(err))
	}
	return append(found, d), nil
}

func unwrapDescriptors(value jsontext.Value) (inner []jsontext.Value, wrapped bool, err error) {
	if value.Kind() == '[' {
		err = jsonv2.Unmarshal(value, &inner)
		return inner, true, err
	}
	var members map[string]jsontext.Value
	if err := jsonv2.Unmarshal(value, &members); err != nil {
		return nil, false, err
	}
	for name, member := range members {
		switch input.Fold(name) {
		case "metricdescriptor", "metricdescriptors", "createmetricdescriptorrequests":
			if member.Kind() != 'n' {
				return []jsontext.Value{member}, true, nil
			}
		}
		wrapped = wrapped || wrapperShape.find(name) >= 0
	}
	return nil, wrapped || len(members) == 0, nil
}
