package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/rule"
)

const sarifSchema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

// GitHub refuses a run of 25,000 results or more. The last places are kept for rules
// with few results so far, so that a flood of one rule does not hide another.
const (
	maxSARIFResults     = 24_999
	sarifOpenResults    = 24_000
	sarifResultsPerRule = 20
)

type sarifMessage struct {
	Text string `json:"text"`
}

type sarifRule struct {
	ID               rule.ID      `json:"id"`
	ShortDescription sarifMessage `json:"shortDescription"`
	FullDescription  sarifMessage `json:"fullDescription"`
	Help             sarifMessage `json:"help"`
	Configuration    struct {
		Level string `json:"level"`
	} `json:"defaultConfiguration"`
}

type sarifDriver struct {
	Name    string      `json:"name"`
	Version string      `json:"version,omitempty"`
	Rules   []sarifRule `json:"rules"`
}

type sarifRegion struct {
	StartLine   int `json:"startLine"`
	StartColumn int `json:"startColumn"`
}

type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region sarifRegion `json:"region,omitzero"`
	} `json:"physicalLocation"`
}

type sarifResult struct {
	RuleID     rule.ID         `json:"ruleId"`
	RuleIndex  int             `json:"ruleIndex"`
	Level      string          `json:"level"`
	Message    sarifMessage    `json:"message"`
	Locations  []sarifLocation `json:"locations"`
	Properties sarifProperties `json:"properties"`
}

type sarifProperties struct {
	Request int    `json:"request"`
	Series  *int   `json:"series,omitempty"`
	Field   string `json:"field,omitempty"`
}

type sarifNotification struct {
	Level     string          `json:"level"`
	Message   sarifMessage    `json:"message"`
	Locations []sarifLocation `json:"locations,omitempty"`
}

type sarifInvocation struct {
	Successful    bool                `json:"executionSuccessful"`
	Notifications []sarifNotification `json:"toolExecutionNotifications,omitempty"`
}

// sarif writes a SARIF 2.1.0 log of one run, a result a line. An object's members
// may come in any order, so the results stream, and the rules that they used follow.
type sarif struct {
	out       *bufio.Writer
	driver    sarifDriver
	ruleIndex map[rule.ID]int
	unread    []sarifNotification
	separator string

	results int
	tallies map[ruleAndSeverity]Tally
}

type ruleAndSeverity struct {
	rule     rule.ID
	severity rule.Severity
}

func newSARIF(out *bufio.Writer, version string) *sarif {
	fmt.Fprintf(out, `{"version":"2.1.0","$schema":%q,"runs":[{"columnKind":"unicodeCodePoints","results":[`, sarifSchema)
	return &sarif{
		out:       out,
		driver:    sarifDriver{Name: "tsgate", Version: version, Rules: []sarifRule{}},
		ruleIndex: map[rule.ID]int{},
		separator: "\n",
		tallies:   map[ruleAndSeverity]Tally{},
	}
}

// hasRoomFor counts a finding, and reports whether it becomes a result.
func (s *sarif) hasRoomFor(f *Finding) bool {
	key := ruleAndSeverity{f.Rule, f.Severity}
	tally := s.tallies[key]
	tally.Rule, tally.Severity = f.Rule, f.Severity
	tally.Found++
	fits := s.results < sarifOpenResults || s.results < maxSARIFResults && tally.Found <= sarifResultsPerRule
	if fits {
		s.results++
	} else {
		tally.Folded++
	}
	s.tallies[key] = tally
	return fits
}

func (s *sarif) omitted() string {
	var counts []string
	total := 0
	for _, t := range slices.SortedFunc(maps.Values(s.tallies), bySeverityAndCount) {
		if t.Folded > 0 {
			total += t.Folded
			counts = append(counts, fmt.Sprintf("%s of %s", terminal.Count(t.Folded, t.Severity.String()), t.Rule))
		}
	}
	if total == 0 {
		return ""
	}
	return fmt.Sprintf("%s left out, to stay under GitHub's limit of 25,000 results: %s. --format json lists every finding.",
		terminal.Count(total, "finding"), strings.Join(counts, ", "))
}

func (s *sarif) finding(f *Finding) {
	if !s.hasRoomFor(f) {
		return
	}
	s.write(s.separator, sarifResult{
		RuleID:     f.Rule,
		RuleIndex:  s.declare(f.Rule),
		Level:      f.Severity.String(),
		Message:    sarifText(f.Message),
		Locations:  sarifLocations(f.File, sarifRegion{StartLine: f.Line, StartColumn: f.Column}),
		Properties: sarifProperties{Request: f.Request, Series: f.seriesOrNil(), Field: f.Field},
	})
	s.separator = ",\n"
}

// declare returns a rule's index among the driver's, adding it at its first use.
func (s *sarif) declare(id rule.ID) int {
	index, ok := s.ruleIndex[id]
	if !ok {
		r := id.Rule()
		entry := sarifRule{ID: id, ShortDescription: sarifText(r.Summary), FullDescription: sarifText(r.Cause), Help: sarifText(r.Fix)}
		entry.Configuration.Level = rule.Error.String()
		if r.Advisory {
			entry.Configuration.Level = rule.Warning.String()
		}
		index = len(s.driver.Rules)
		s.ruleIndex[id] = index
		s.driver.Rules = append(s.driver.Rules, entry)
	}
	return index
}

func (s *sarif) endFile(name string, err error) {
	if err != nil {
		s.unread = append(s.unread, sarifNotification{
			Level: "error", Message: sarifText(err.Error()), Locations: sarifLocations(name, sarifRegion{}),
		})
	}
}

func (s *sarif) end(*Summary) {
	s.write("\n],\n"+`"tool":{"driver":`, s.driver)
	invocation := sarifInvocation{Successful: len(s.unread) == 0, Notifications: s.unread}
	if omitted := s.omitted(); omitted != "" {
		invocation.Notifications = append(invocation.Notifications, sarifNotification{Level: "warning", Message: sarifText(omitted)})
	}
	s.write("},\n"+`"invocations":[`, invocation)
	fmt.Fprint(s.out, "]}]}\n")
}

// write appends JSON text and then a value, which is one of this file's structs
// and so always encodes.
func (s *sarif) write(prefix string, value any) {
	encoded, _ := json.Marshal(value)
	fmt.Fprintf(s.out, "%s%s", prefix, encoded)
}

var (
	sarifBraces   = strings.NewReplacer("{", "{{", "}", "}}")
	sarifLinkMark = regexp.MustCompile(`[\[\]\\]`)
)

// sarifText keeps a viewer from reading "{0}" as a placeholder (section 3.11.5)
// or "[a](b)" as a link (3.11.6). Viewers differ on escaped brackets, so they are
// escaped only where a link could be read.
func sarifText(s string) sarifMessage {
	if strings.Contains(s, "](") {
		s = sarifLinkMark.ReplaceAllString(s, `\$0`)
	}
	return sarifMessage{Text: sarifBraces.Replace(s)}
}

func sarifLocations(file string, region sarifRegion) []sarifLocation {
	var l sarifLocation
	l.Physical.Artifact.URI = fileURI(file)
	l.Physical.Region = region
	return []sarifLocation{l}
}

// fileURI returns a relative reference for a relative path, and otherwise a file URI.
func fileURI(file string) string {
	u := url.URL{Path: filepath.ToSlash(filepath.Clean(file))}
	if filepath.IsAbs(file) {
		u.Scheme, u.Path = "file", "/"+strings.TrimPrefix(u.Path, "/") // a drive letter has no slash before it
	}
	return u.String()
}
