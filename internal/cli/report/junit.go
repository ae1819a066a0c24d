package report

import (
	"bufio"
	"encoding/xml"
	"fmt"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/rule"
)

// maxSuiteCases bounds memory. A suite's counts come before its cases, so it is
// held until it ends; a file with more findings goes on in another suite.
const maxSuiteCases = 1000

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name      string        `xml:"name,attr"`
	ClassName string        `xml:"classname,attr"`
	File      string        `xml:"file,attr"`
	Line      int           `xml:"line,attr,omitempty"`
	Failure   *junitProblem `xml:"failure"`
	Error     *junitProblem `xml:"error"`
	Output    string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr"`
	Detail  string `xml:",chardata"`
}

// junit writes a suite for each file and a case for each finding. Users' text
// goes through terminal.Escape, which spells out every character that XML forbids.
type junit struct {
	out    *bufio.Writer
	suites *xml.Encoder
	failOn rule.Severity
	suite  junitSuite
	// seen counts the cases of each name for the current series. CI servers merge
	// cases that share a name, and one series can break a rule many times.
	seen    map[string]int
	subject string
}

func newJUnit(out *bufio.Writer, failOn rule.Severity) *junit {
	fmt.Fprintf(out, "%s<testsuites name=\"tsgate lint\">\n", xml.Header)
	suites := xml.NewEncoder(out)
	suites.Indent("  ", "  ")
	return &junit{out: out, suites: suites, failOn: failOn, seen: map[string]int{}}
}

func (j *junit) finding(f *Finding) {
	c := junitCase{Name: j.caseName(f), Line: f.Line}
	message := terminal.Escape(f.Message)
	detail := fmt.Sprintf("%s: %s: %s (%s)\nFix: %s", terminal.Escape(f.place()), f.Severity, message, f.Rule, f.fix())
	if f.Severity >= j.failOn {
		c.Failure = &junitProblem{Message: message, Type: string(f.Rule), Detail: detail}
	} else {
		c.Output = detail
	}
	j.add(f.File, c)
}

func (j *junit) caseName(f *Finding) string {
	if subject := f.subject(); subject != j.subject {
		j.subject = subject
		clear(j.seen)
	}
	name := j.subject + ": " + string(f.Rule)
	if j.seen[name]++; j.seen[name] > 1 {
		return fmt.Sprintf("%s (%d)", name, j.seen[name])
	}
	return name
}

func (j *junit) add(file string, c junitCase) {
	if len(j.suite.Cases) == maxSuiteCases {
		j.flush()
	}
	file = terminal.Escape(file)
	c.ClassName, c.File, j.suite.Name = file, file, file
	j.suite.Cases = append(j.suite.Cases, c)
	j.suite.Tests++
	if c.Failure != nil {
		j.suite.Failures++
	}
	if c.Error != nil {
		j.suite.Errors++
	}
}

func (j *junit) flush() {
	_ = j.suites.Encode(&j.suite)
	j.suite = junitSuite{Cases: j.suite.Cases[:0]}
}

func (j *junit) endFile(name string, err error) {
	switch {
	case err != nil:
		j.add(name, junitCase{Name: "lint", Error: &junitProblem{Message: terminal.Escape(err.Error()), Type: "unreadable"}})
	case len(j.suite.Cases) == 0:
		j.add(name, junitCase{Name: "lint"})
	}
	j.flush()
	j.subject = ""
}

func (j *junit) end(*Summary) { fmt.Fprint(j.out, "\n</testsuites>\n") }
