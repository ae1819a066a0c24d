package check

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

func (s *Scanner) checkExemplars(d *distribution.Distribution) {
	for i, e := range d.Exemplars {
		if e == nil {
			s.missing(s.exemplarField(i), "An exemplar cannot be null.")
			return
		}
		s.checkAttachments(i, e.Attachments)
	}
	s.checkExemplarOrder(d)
}

func (s *Scanner) exemplarField(exemplar int) string {
	return s.distributionField(fmt.Sprintf("exemplars[%d]", exemplar))
}

func (s *Scanner) checkAttachments(exemplar int, attachments []*anypb.Any) {
	field := func(i int) string { return fmt.Sprintf("%s.attachments[%d]", s.exemplarField(exemplar), i) }
	var room [4]string // an exemplar seldom has more than two
	types := room[:0]
	for i, attachment := range attachments {
		switch url := attachment.GetTypeUrl(); {
		case attachment == nil:
			s.missing(field(i), "An attachment cannot be null.")
		case !utf8.ValidString(url):
			s.validUTF8(field(i), url)
		default:
			types = append(types, url[strings.LastIndexByte(url, '/')+1:])
		}
	}
	slices.Sort(types)
	for i := 1; i < len(types); i++ {
		if types[i] == types[i-1] {
			s.refuseDistribution(rule.ExemplarAttachments, fmt.Sprintf("exemplars[%d].attachments", exemplar),
				fmt.Sprintf("exemplar %d has more than one attachment of the type %s", exemplar, series.Quote(types[i])),
				"exemplar has more than one attachment of the same type.")
			return
		}
	}
}

func (s *Scanner) checkExemplarOrder(d *distribution.Distribution) {
	firstEqual := 0
	for i := 1; i < len(d.Exemplars); i++ {
		switch previous, value := d.Exemplars[i-1].Value, d.Exemplars[i].Value; {
		case value < previous:
			s.refuseDistribution(rule.ExemplarOrder, fmt.Sprintf("exemplars[%d]", i),
				fmt.Sprintf("exemplar %d has the value %g, below the %g before it", i, value, previous),
				"|bucket_options."+bucketKind(d)+"| has out-of-order/duplicate exemplars.")
			return
		case value == previous && firstEqual == 0:
			firstEqual = i
		}
	}
	if i := firstEqual; i > 0 {
		s.warn(rule.ExemplarOrder, s.exemplarField(i),
			fmt.Sprintf("exemplars %d and %d both have the value %g, which the service may refuse as duplicates", i-1, i, d.Exemplars[i].Value))
	}
}
