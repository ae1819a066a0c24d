package payload

// A requestSplitter finds the requests in text or binary proto, which have
// nothing around a request but the file. Where several were written one after
// another, only their names tell them apart: a name is first in each, or last.
type requestSplitter struct {
	out *assembler
	// form is what the payload-form warning calls the input.
	form string
	// findName looks ahead for the next name.
	findName func() string

	hasName  bool // the open request's name has been passed
	nameLast bool // and it came after series, with none since
}

func (s *requestSplitter) begin() {
	s.out.begin(false)
	s.out.warnForm(s.out.in.here(), s.form)
	s.hasName, s.nameLast = false, false
}

// open makes sure that a request is open.
func (s *requestSplitter) open() {
	if !s.out.inRequest() {
		s.begin()
	}
}

// name takes the name field at the cursor.
func (s *requestSplitter) name(name string) {
	if s.open(); s.hasName {
		s.begin()
	}
	s.out.setName(name, s.out.in.here())
	s.hasName, s.nameLast = true, s.out.series > 0
}

// beforeSeries makes ready for the series at the cursor, and reports whether to go on.
func (s *requestSplitter) beforeSeries() bool {
	if s.open(); s.nameLast && s.findName() != "" {
		s.begin()
	}
	s.nameLast = false
	return s.out.makeRoom(s.findName)
}
