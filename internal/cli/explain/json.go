package explain

import (
	"bufio"
	"encoding/json"
	"io"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

// NewJSON returns a report of one object a reply, each on a line. The payload may be nil.
func NewJSON(w io.Writer, p *Payload) Report {
	out := bufio.NewWriterSize(w, bufferSize)
	return jsonReport{out, json.NewEncoder(out), p}
}

type jsonReport struct {
	out     *bufio.Writer
	encoder *json.Encoder
	payload *Payload
}

type jsonReply struct {
	Code      string       `json:"code"`
	Parts     []jsonPart   `json:"parts"`
	Call      Call         `json:"call"`
	Lost      jsonLoss     `json:"lost"`
	Summary   *jsonSummary `json:"summary,omitempty"`
	Dropped   int          `json:"dropped_items,omitempty"`
	WillRetry bool         `json:"will_retry,omitempty"`
	Exporter  string       `json:"exporter,omitempty"`
	Time      string       `json:"time,omitempty"`
	File      string       `json:"file,omitempty"`
	Line      int          `json:"line"`
}

// jsonLoss bounds the points lost. Max is null if nothing bounds them.
type jsonLoss struct {
	Min int  `json:"min"`
	Max *int `json:"max"`
}

type jsonSummary struct {
	Points  int `json:"points"`
	Written int `json:"written"`
	Failed  int `json:"failed"`
}

type jsonPart struct {
	Rule      rule.ID      `json:"rule"`
	Series    []int        `json:"series"`
	Retryable bool         `json:"retryable"`
	Reason    string       `json:"reason,omitempty"`
	Metric    jsonLabelled `json:"metric,omitzero"`
	Resource  jsonLabelled `json:"resource,omitzero"`
	Points    int          `json:"points,omitempty"`
	Fix       string       `json:"fix"`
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
	out := jsonReply{
		Code: codeName(found.Code), Call: found.Call, Lost: boundsOf(lossesOf(&found).total), Dropped: found.Dropped,
		WillRetry: found.WillRetry, Exporter: found.Exporter, Time: found.Time, File: found.Path, Line: found.Line,
	}
	if s := found.Summary; s != nil {
		out.Summary = &jsonSummary{s.Total, s.Written, s.Failed()}
	}
	for i := range found.Parts {
		part := &found.Parts[i]
		p := partOf(&found, part)
		for _, s := range m.meant(*part) {
			metric, resource := s.Value.GetMetric(), s.Value.GetResource()
			p.Payload = append(p.Payload, jsonSeries{
				Request: m.request, Series: s.Index, Line: s.Position.Line,
				Metric:   jsonLabelled{metric.GetType(), metric.GetLabels()},
				Resource: jsonLabelled{resource.GetType(), resource.GetLabels()},
			})
		}
		out.Parts = append(out.Parts, p)
	}
	return j.encoder.Encode(out)
}

func partOf(found *Found, part *reply.Part) jsonPart {
	e := part.Example()
	return jsonPart{
		Rule: part.Rule, Series: part.Series, Retryable: part.Retryable, Reason: part.Reason, Points: part.Points, Fix: adviceFor(found, part).fix,
		Metric: jsonLabelled{e.Metric, e.MetricLabels}, Resource: jsonLabelled{e.Resource, e.ResourceLabels},
	}
}

func boundsOf(l loss) jsonLoss {
	bounds := jsonLoss{Min: l.points.Least + l.requests}
	if !l.points.Open && l.requests+l.unknown == 0 {
		bounds.Max = &l.points.Most
	}
	return bounds
}

func (j jsonReport) Flush() error { return j.out.Flush() }

func (j jsonReport) Close() error { return j.out.Flush() }
