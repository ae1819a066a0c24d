package report

import (
	"bufio"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tsgate/tsgate/internal/cli/terminal"
)

// The runner's own escapes. With no line break left, text cannot start a command.
var (
	githubData     = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	githubProperty = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
)

// github writes workflow commands, which GitHub Actions shows as annotations.
type github struct{ out *bufio.Writer }

func (g github) finding(f *Finding) {
	position := ""
	if f.Line > 0 {
		position = fmt.Sprintf(",line=%d,col=%d", f.Line, f.Column)
	}
	// The job's log shows only the message, so it repeats the place.
	message := terminal.Escape(f.place()+": "+f.subject()+": "+f.Message) + "\nFix: " + f.fix()
	fmt.Fprintf(g.out, "::%s file=%s%s,title=%s::%s\n",
		f.Severity, githubFile(f.File), position, f.Rule, githubData.Replace(message))
}

func (g github) endFile(name string, err error) {
	if err != nil {
		fmt.Fprintf(g.out, "::error file=%s,title=unreadable::%s\n", githubFile(name), githubData.Replace(terminal.Escape(err.Error())))
	}
}

func (github) end(*Summary) {}

// githubFile cleans the name, because "./a.json" matches no file of a commit.
func githubFile(name string) string {
	return githubProperty.Replace(terminal.Escape(filepath.ToSlash(filepath.Clean(name))))
}
