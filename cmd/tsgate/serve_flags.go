package main

import (
	"errors"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// A projectList gathers projects' ids, over any number of flags.
type projectList []string

func (l *projectList) Type() string   { return "IDS" }
func (l *projectList) String() string { return strings.Join(*l, ",") }

func (l *projectList) Set(text string) error {
	words := splitList(text)
	if len(words) == 0 {
		// An unset variable in a script must not allow every project.
		return errors.New("want at least one project")
	}
	for _, word := range words {
		var project projectValue
		if err := project.Set(word); err != nil {
			return err
		}
		*l = append(*l, string(project))
	}
	return nil
}

// A sizeValue is a number of bytes, with a unit if the user likes.
type sizeValue int

func newSizeValue(target *int, initial int) *sizeValue {
	*target = initial
	return (*sizeValue)(target)
}

func (s *sizeValue) Type() string { return "SIZE" }

func (s *sizeValue) String() string {
	return strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(*s)))
}

func (s *sizeValue) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > math.MaxInt {
		return errors.New("want a size above 0, such as 500MB or 2GiB")
	}
	*s = sizeValue(size)
	return nil
}
