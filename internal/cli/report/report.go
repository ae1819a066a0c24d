// Package report writes lint's findings for people and for other programs.
// Every format streams, and in each of them users' text stays text.
package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/rule"
)

// A Format is a value of lint's --format.
type Format string

// Formats.
const (
	Text   Format = "text"
	JSON   Format = "json"
	SARIF  Format = "sarif"
	GitHub Format = "github"
	JUnit  Format = "junit"
)

// Formats returns every format.
func Formats() []Format { return []Format{Text, JSON, SARIF, GitHub, JUnit} }

// A Kind is the kind of input that a finding is about.
type Kind int

// Kinds.
const (
	// TimeSeries is a request and its series.
	TimeSeries Kind = iota
	// OTLP is an export and its data points.
	OTLP
	// Descriptor is an entry in a file of descriptors.
	Descriptor
	// Page is a Prometheus page and its samples.
	Page
)

// A Finding is a broken rule and its place.
type Finding struct {
	File string
	// Line and Column start at 1, and Column counts characters. Both are 0 in a
	// file that has no lines.
	Line, Column int
	// Kind says what Request and Series count.
	Kind    Kind
	Request int
	// Series is -1 for the request as a whole.
	Series   int
	Rule     rule.ID
	Severity rule.Severity
	Field    string
	Message  string
	// Fix, if set, replaces the rule's own.
	Fix string
	// Before and After are the source line on either side of the column, or as
	// much of it as is worth showing.
	Before, After string
}

// place returns "file:line:column", or as much as is known.
func (f *Finding) place() string {
	if f.Line == 0 {
		return f.File
	}
	return fmt.Sprintf("%s:%d:%d", f.File, f.Line, f.Column)
}

// subject names the request and the series by their indexes.
func (f *Finding) subject() string {
	whole, part := "request", "series"
	switch f.Kind {
	case OTLP:
		whole, part = "export", "data point"
	case Page:
		whole, part = "page", "sample"
	case Descriptor:
		whole = "descriptor"
	}
	if f.Series < 0 {
		return fmt.Sprintf("%s %d", whole, f.Request)
	}
	return fmt.Sprintf("%s %d, %s %d", whole, f.Request, part, f.Series)
}

func (f *Finding) fix() string { return cmp.Or(f.Fix, f.Rule.Rule().Fix) }

// A Tally counts the findings of one rule at one severity.
type Tally struct {
	Rule     rule.ID
	Severity rule.Severity
	Found    int
	// Folded of them were counted, but not given to the Writer.
	Folded int
}

func bySeverityAndCount(a, b Tally) int {
	return cmp.Or(cmp.Compare(b.Severity, a.Severity), cmp.Compare(b.Found, a.Found), cmp.Compare(a.Rule, b.Rule))
}

// A Summary describes a whole run.
type Summary struct {
	Files, Requests, Series int
	// Exports and DataPoints count OTLP, which is not in Requests and Series.
	Exports    int
	DataPoints otlp.Counts
	// Pages and Samples count Prometheus' text, which is not in them either.
	Pages, Samples int
	// Unread counts the files that could not be read to their end.
	Unread int
	// Tallies are in the order of their first findings.
	Tallies []Tally
	// Hint is advice on the run as a whole, if there is any.
	Hint string
}

// Count returns the number of findings of a severity.
func (s *Summary) Count(severity rule.Severity) int {
	n := 0
	for _, t := range s.Tallies {
		if t.Severity == severity {
			n += t.Found
		}
	}
	return n
}

// Config is what a Writer needs to know beforehand.
type Config struct {
	Format Format
	// Palette colours Text.
	Palette terminal.Palette
	// FailOn is the lowest severity that JUnit shows as a failure.
	FailOn rule.Severity
	// Version is tsgate's, for SARIF.
	Version string
}

// An encoder is one format. It need not check its writes, because the
// bufio.Writer under it keeps the first error for Flush.
type encoder interface {
	finding(f *Finding)
	endFile(name string, err error)
	end(s *Summary)
}

// A Writer takes each file's findings, then the file's end, and then the summary.
type Writer struct {
	out     *bufio.Writer
	encoder encoder
}

// NewWriter returns a Writer to w. Any unknown format is Text.
func NewWriter(w io.Writer, cfg Config) *Writer {
	out := bufio.NewWriterSize(w, 64<<10)
	var e encoder
	switch cfg.Format {
	case JSON:
		e = newJSONLines(out)
	case SARIF:
		e = newSARIF(out, cfg.Version)
	case GitHub:
		e = github{out}
	case JUnit:
		e = newJUnit(out, cfg.FailOn)
	default:
		e = &text{out: out, palette: cfg.Palette}
	}
	return &Writer{out: out, encoder: e}
}

// Write reports findings, and flushes them for whoever is watching.
func (w *Writer) Write(findings []Finding) error {
	for i := range findings {
		w.encoder.finding(&findings[i])
	}
	return w.out.Flush()
}

// EndFile follows a file's findings. err is what kept it from being read, if anything.
func (w *Writer) EndFile(name string, err error) error {
	w.encoder.endFile(name, err)
	return w.out.Flush()
}

// Close finishes the report.
func (w *Writer) Close(s *Summary) error {
	w.encoder.end(s)
	return w.out.Flush()
}

// Omitted says which findings the format had no room for, or returns "" if it has all.
func (w *Writer) Omitted() string {
	if s, ok := w.encoder.(*sarif); ok {
		return s.omitted()
	}
	return ""
}
