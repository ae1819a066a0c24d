package reply

import (
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"

	rpccode "google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Refusals of the Telemetry API, Google's OTLP endpoint, in its own words.
const (
	// These two refuse the whole request. They are the status message as they stand.
	TelemetryTooManyPoints = "A maximum of 200 points can be written in a single request."
	TelemetryNoProject     = `Resource is missing required attribute "gcp.project_id"`

	// These are the Message of a TelemetryError.
	TelemetryNoInstance     = "prometheus_target resource type must have an instance specified"
	TelemetryNoLocation     = storageFailed + "Unrecognized region or location."
	TelemetryGlobalLocation = `location / region / zone label cannot be set to "global"`
	TelemetryNoValue        = "NumberDataPoint had an unrecognized or unset value"
)

// TelemetryOpen starts the message of a refusal that is JSON.
const TelemetryOpen = `{"errors":[`

// TelemetryError is one cause in a refusal of the Telemetry API. It gives a
// count and one example, and no position in the request.
type TelemetryError struct {
	Code    codes.Code
	Message string
	// Points is the number of data points that were refused.
	Points   int
	Resource map[string]string
	// Metric and Attributes are empty if the resource could not be mapped.
	Metric     string
	Attributes map[string]string
}

// telemetryMessage is the JSON that the Telemetry API sends as its status message.
type telemetryMessage struct {
	Errors []telemetryEntry `json:"errors"`
}

type telemetryEntry struct {
	Code       string            `json:"code"`
	Message    string            `json:"error_message"`
	Points     int               `json:"num_data_points"`
	Resource   map[string]string `json:"example_resource_attributes"`
	Metric     string            `json:"example_metric_name,omitempty"`
	Attributes map[string]string `json:"example_metric_attributes,omitzero"`
}

// TelemetryFailure returns the Telemetry API's refusal, whose message is JSON.
// Errors with the same code and message are added up, and keep the first one's
// example. With no errors it returns nil, which is OK.
func TelemetryFailure(errs []TelemetryError) *status.Status {
	if len(errs) == 0 {
		return nil
	}
	var (
		message telemetryMessage
		index   = map[wording]int{}
		all     []codes.Code
	)
	for _, e := range errs {
		if e.Code == codes.OK {
			e.Code = codes.InvalidArgument
		}
		key := wording{e.Code, e.Message}
		if i, found := index[key]; found {
			message.Errors[i].Points += e.Points
			continue
		}
		index[key], all = len(message.Errors), append(all, e.Code)
		entry := telemetryEntry{Code: rpccode.Code(e.Code).String(), Message: e.Message, Points: e.Points, Resource: orEmpty(e.Resource)}
		if e.Metric != "" {
			entry.Metric, entry.Attributes = e.Metric, orEmpty(e.Attributes)
		}
		message.Errors = append(message.Errors, entry)
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(message) // strings and numbers always encode
	return status.New(topCode(all), strings.TrimSpace(text.String()))
}

func orEmpty(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}

// telemetry reads a message that starts with TelemetryOpen.
func (p *parser) telemetry(s string) []Part {
	var message telemetryMessage
	// A value of another type, such as a numeric attribute, loses only that value.
	err := json.NewDecoder(strings.NewReader(s)).Decode(&message)
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !mistyped {
		p.ambiguous = true
		message.Errors = salvageTelemetry(s)
	}
	var parts []Part
	for _, e := range message.Errors {
		if e.Message == "" {
			continue
		}
		r, _ := new(parser).reason(e.Message, "", endsNever)
		part := r.part()
		part.Points, part.code = min(max(0, e.Points), maxTelemetryPoints), codes.Code(rpccode.Code_value[e.Code])
		part.shown.decoded = &Example{Metric: e.Metric, MetricLabels: e.Attributes, ResourceLabels: e.Resource}
		parts = append(parts, part)
	}
	if parts == nil {
		return p.whole(codes.Unknown, s)
	}
	return parts
}

// maxTelemetryPoints keeps sums of counts far from overflow.
const maxTelemetryPoints = 1_000_000_000

var telemetryCause = regexp.MustCompile(`"error_message": ?"((?:[^"\\]|\\.)*)(?:", ?"num_data_points": ?(\d+)\D)?`)

// salvageTelemetry reads the causes from JSON that a logger cut short.
func salvageTelemetry(s string) (entries []telemetryEntry) {
	for _, m := range telemetryCause.FindAllStringSubmatch(s, -1) {
		points, _ := strconv.Atoi(m[2]) // zero if the count was cut off
		entries = append(entries, telemetryEntry{Message: strings.ReplaceAll(m[1], `\"`, `"`), Points: points})
	}
	return entries
}
