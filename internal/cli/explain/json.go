package explain

import (
	"encoding/json"
	"io"

	"github.com/tsgate/tsgate/internal/rule"
)

// NewJSON returns a report of one object a reply, each on a line. The payload may be nil.
func NewJSON(w io.Writer, p *Payload) Report { return jsonReport{json.NewEncoder(w), p} }

type jsonReport struct {
	out     *json.Encoder
	payload *Payload
}

type jsonReply struct {
	Code  string     `json:"code"`
	Parts []jsonPart `json:"parts"`
}

type jsonPart struct {
	Rule      rule.ID      `json:"rule"`
	Series    []int        `json:"series"`
	Retryable bool         `json:"retryable"`
	Payload   []jsonSeries `json:"payload,omitempty"`
}

type jsonSeries struct {
	Request  int          `json:"request"`
	Series   int          `json:"series"`
	Line     int          `json:"line"`
	Metric   jsonLabelled `json:"metric"`
	Resource jsonLabelled `json:"resource"`
}

type jsonLabelled struct {
	Type   string            `json:"type"`
	Labels map[string]string `json:"labels,omitempty"`
}

func (j jsonReport) Add(found Found) error {
	var m match
	if j.payload != nil {
		m = j.payload.match(found.Reply)
	}
	out := jsonReply{Code: codeName(found.Code)}
	for _, part := range found.Parts {
		p := jsonPart{Rule: part.Rule, Series: part.Series, Retryable: part.Retryable}
		for _, s := range m.meant(part) {
			metric, resource := s.Value.GetMetric(), s.Value.GetResource()
			p.Payload = append(p.Payload, jsonSeries{
				Request: m.request, Series: s.Index, Line: s.Position.Line,
				Metric:   jsonLabelled{metric.GetType(), metric.GetLabels()},
				Resource: jsonLabelled{resource.GetType(), resource.GetLabels()},
			})
		}
		out.Parts = append(out.Parts, p)
	}
	return j.out.Encode(out)
}

func (jsonReport) Close() error { return nil }
