package series

import "strings"

// ProjectMatch is how a resource's project label relates to the request's project.
type ProjectMatch int

// Project matches.
const (
	SameProject ProjectMatch = iota
	// MaybeSameProject means that one is a number and the other an id.
	MaybeSameProject
	OtherProject
)

// MatchProject compares a project label's value with the request's project.
func MatchProject(project, label string) ProjectMatch {
	label = strings.TrimPrefix(label, "projects/")
	switch {
	case label == project || label == "":
		return SameProject
	case isNumber(label) != isNumber(project) && isProjectID(label) && isProjectID(project):
		return MaybeSameProject
	}
	return OtherProject
}

// Project returns the ID of a request name of the form projects/ID.
func Project(name string) (project string, ok bool) {
	project, ok = strings.CutPrefix(name, "projects/")
	if !ok || !isProjectID(project) {
		return "", false
	}
	return project, true
}

func isNumber(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// isProjectID also takes domain-scoped ids, such as example.com:shop.
func isProjectID(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		return !alphanumeric && r != '-' && r != '_' && r != '.' && r != ':'
	})
}
