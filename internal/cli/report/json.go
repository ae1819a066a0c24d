package report

import (
	"bufio"
	"encoding/json"

	"github.com/tsgate/tsgate/internal/rule"
)

// jsonFinding is a contract: fields may be added, but never changed.
type jsonFinding struct {
	File     string  `json:"file"`
	Line     int     `json:"line"`
	Column   int     `json:"column"`
	Request  int     `json:"request"`
	Series   *int    `json:"series"`
	Rule     rule.ID `json:"rule"`
	Severity string  `json:"severity"`
	Field    string  `json:"field"`
	Message  string  `json:"message"`
	Fix      string  `json:"fix"`
}

// jsonLines writes one finding a line, and nothing else.
type jsonLines struct{ lines *json.Encoder }

func newJSONLines(out *bufio.Writer) jsonLines {
	lines := json.NewEncoder(out)
	lines.SetEscapeHTML(false)
	return jsonLines{lines}
}

func (j jsonLines) finding(f *Finding) {
	_ = j.lines.Encode(jsonFinding{
		File: f.File, Line: f.Line, Column: f.Column, Request: f.Request, Series: f.seriesOrNil(),
		Rule: f.Rule, Severity: f.Severity.String(), Field: f.Field, Message: f.Message, Fix: f.fix(),
	})
}

func (jsonLines) endFile(string, error) {}
func (jsonLines) end(*Summary)          {}

func (f *Finding) seriesOrNil() *int {
	if f.Series < 0 {
		return nil
	}
	return &f.Series
}
