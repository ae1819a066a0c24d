package conformance

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

// A Reply is what is compared of an answer to a probe. The zero value is success.
type Reply struct {
	Code codes.Code
	// Partial is set if only series were refused, and not the whole request.
	Partial bool
	// Wording is the reasons given, without the series' labels and without times.
	Wording string
}

// variable matches the parts of a reason that depend on a server's clock or time zone.
var variable = regexp.MustCompile(`\d{4}[-/]\d\d[-/]\d\d[-T ][\d:.]+(Z|[-+]\d\d:\d\d)?|\b[\d.hms]+s (after|before) the present`)

func replyOf(err error) Reply {
	if err == nil {
		return Reply{}
	}
	parsed := reply.FromError(err, 0)
	var reasons []string
	for _, part := range parsed.Parts {
		reasons = append(reasons, variable.ReplaceAllString(part.Reason, "[TIME]"))
	}
	return Reply{parsed.Code, parsed.Partial, strings.Join(reasons, "; ")}
}

func (r Reply) String() string {
	switch {
	case r.Code == codes.OK:
		return "OK"
	case r.Partial:
		return fmt.Sprintf("%s for the series: %q", r.Code, r.Wording)
	}
	return fmt.Sprintf("%s for the whole request: %q", r.Code, r.Wording)
}

// A Difference is a probe that the service and the emulator answered differently.
type Difference struct {
	Probe
	Service, Emulator Reply
}

// Aspects returns which of "code", "scope" and "wording" differ. Success has only a code.
func (d Difference) Aspects() (aspects []string) {
	if d.Service.Code != d.Emulator.Code {
		aspects = append(aspects, "code")
	}
	if d.Service.Code == codes.OK || d.Emulator.Code == codes.OK {
		return aspects
	}
	if d.Service.Partial != d.Emulator.Partial {
		aspects = append(aspects, "scope")
	}
	if d.Service.Wording != d.Emulator.Wording {
		aspects = append(aspects, "wording")
	}
	return aspects
}

// A Report lists the differences in the catalogue's order.
type Report struct {
	Probes      int
	Differences []Difference
}

// Print writes each difference, and a summary.
func (r *Report) Print(w io.Writer) {
	var rules []rule.ID
	for _, d := range r.Differences {
		fmt.Fprintf(w, "\n%s: differs in %s\n  service:  %s\n  emulator: %s\n", d.Probe, strings.Join(d.Aspects(), " and "), d.Service, d.Emulator)
		rules = append(rules, d.Rule)
	}
	fmt.Fprintf(w, "\nProbes that differ: %d of %d. Rules that differ: %d.\n", len(r.Differences), r.Probes, len(slices.Compact(rules)))
}
