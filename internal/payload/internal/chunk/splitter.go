package chunk

// A Splitter finds the requests in text or binary proto, which have
// nothing around a request but the file. Where several were written one after
// another, only their names separate them. The name comes first in every request, or
// last in every request.
type Splitter struct {
	Out *Assembler
	// Form is what the payload-form warning calls the input.
	Form string
	// FindName looks ahead for the next name.
	FindName func() string

	hasName  bool // the open request's name has been passed
	nameLast bool // and it came after series, with none since
}

// Begin opens a request, and ends any that is open.
func (s *Splitter) Begin() {
	s.Out.Begin(false)
	s.Out.WarnForm(s.Out.in.Here(), s.Form)
	s.hasName, s.nameLast = false, false
}

// Open makes sure that a request is open.
func (s *Splitter) Open() {
	if !s.Out.InRequest() {
		s.Begin()
	}
}

// Name takes the name field at the cursor.
func (s *Splitter) Name(name string) {
	if s.Open(); s.hasName {
		s.Begin()
	}
	s.Out.SetName(name, s.Out.in.Here())
	s.hasName, s.nameLast = true, s.Out.series > 0
}

// BeforeSeries makes ready for the series at the cursor, and reports whether to go on.
func (s *Splitter) BeforeSeries() bool {
	if s.Open(); s.nameLast && s.FindName() != "" {
		s.Begin()
	}
	s.nameLast = false
	return s.Out.MakeRoom(s.FindName)
}
