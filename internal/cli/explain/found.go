package explain

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

// Found is a reply in a log, or a loss that a program reported by itself.
type Found struct {
	reply.Reply
	// Line is where the reply starts, from 1.
	Line int
	// Path names the log, if it is one of several files.
	Path string
	// Time is as the log wrote it, or empty.
	Time string
	// Exporter is the id of the Collector's exporter, or empty.
	Exporter string
	Call     Call
	// WillRetry is set if the program said that it would send the request again.
	WillRetry bool
	// Dropped is the size of the batch that the program gave up, or 0. Some of its points
	// may have been written. A batch with several replies is divided among them.
	Dropped int
	// Unrelated is set for an error that is not about writing or reading metrics in
	// Google Cloud, or that the log has already reported. Only Line is sure to be set then.
	Unrelated bool

	// whole is set if the reply concerns every one of the Dropped points.
	whole bool
	// byCode is set if the words are unknown, so that the code alone gave the rule.
	byCode bool
}

// Call is the kind of call that failed. Only a write loses points.
type Call string

// Kinds of call.
const (
	Write      Call = "write"
	Read       Call = "read"
	Descriptor Call = "descriptor"
)

// maxSeries is how many series Google's exporters put in one request.
const maxSeries = 200

// replies reads the entry's drafts, and adds what the entry says of them all.
func (e *entry) replies() []Found {
	var (
		all    []Found
		shared facts
	)
	for i, d := range e.drafts {
		details := d.details.String()
		own := factsIn(details)
		if i == 0 && own.time == "" {
			own.time = timeIn(details)
		}
		if shared.merge(&own); shared.otherSignal() {
			return slices.Repeat([]Found{{Line: d.line, Unrelated: true}}, len(e.drafts))
		}
		if found, ok := d.read(details, &own); ok {
			all = append(all, found)
		}
	}
	if len(e.drafts) == 0 && e.marks.has(markLoss) {
		text := string(e.before)
		shared = factsIn(text)
		shared.time = cmp.Or(shared.time, timeIn(text))
	}
	if found, ok := shared.lossWithoutReply(all); ok {
		found.Line = e.line
		all = []Found{found}
	}
	for i := range all {
		shared.describe(&all[i], e)
	}
	shareBatch(all, shared.dropped)
	return all
}

// lossWithoutReply returns the loss that an entry reports in a program's own words.
func (f *facts) lossWithoutReply(replies []Found) (Found, bool) {
	local := func(id rule.ID, text string) Found {
		part := reply.Part{Rule: id, Reason: text, Retryable: id.Rule().Retryable}
		return Found{Reply: reply.Reply{Code: id.Rule().Code, Message: text, Parts: []reply.Part{part}}, whole: true}
	}
	switch id := rule.ID(f.rule); {
	case f.clues&clueWriterLoss != 0 && id.Rule().ID != "":
		// The writer's line has its own count, and any reply in it is only an example.
		f.dropped = f.count
		if len(replies) > 0 {
			return local(id, replies[0].Parts[0].Reason), true
		}
		return local(id, f.errorText), true
	case len(replies) > 0:
	case f.clues&clueQueueFull != 0:
		return local(rule.BufferFull, queueFull), true
	case f.clues&clueExportFailed != 0 && isGoogleExporter(f.component):
		return local(rule.Unclassified, f.errorText), true
	case f.clues&clueSummary != 0:
		code := f.counts.replyCode()
		if code == codes.OK && len(f.counts.codes) > 0 {
			code = f.counts.codes[0]
		}
		if summary := f.counts.summary(code); summary.Failed() > 0 {
			return Found{Reply: reply.ParseExcerpt(cmp.Or(code, codes.Unknown), "", summary)}, true
		}
	}
	return Found{}, false
}

// describe says when and where a reply came, and what kind of call it answered.
func (f *facts) describe(found *Found, e *entry) {
	if found.Time = f.time; f.time == "" {
		found.Time = timeIn(e.timedLine)
	}
	if f.kind == "" || f.kind == "exporter" {
		found.Exporter = f.component
	}
	found.WillRetry, found.Call = f.clues&clueWillRetry != 0, Write

	var own, around clues
	if !found.Partial && !found.Telemetry {
		own, around = factsIn(found.Message).clues, f.clues|factsIn(string(e.header)).clues
		found.Call = callOf(&found.Parts[0], own, around)
	}
	switch {
	case f.otherSignal():
		found.Unrelated = true
	case f.clues&clueWriterPaused != 0:
		found.Unrelated = found.Parts[0].Retryable // any other cause needs a person
	case f.clues&clueOwnLog != 0 && f.clues&clueWriterLoss == 0:
		found.Unrelated = true // the writer reports a loss apart from its retries and warnings
	case found.Partial || found.Telemetry:
	case own&clueOtherSignal != 0 || around&clueOtherSignal != 0 && f.signal == "" && !holds(found.Message, markTopic):
		found.Unrelated = true
	case f.component != "" && found.Call != Read && !mayReachGoogle(found.Exporter):
		found.Unrelated = !holds(found.Message, markOwn)
	}
	// A Collector's receivers and processors, and Telegraf's agent, repeat what an exporter has logged.
	if repeats := f.clues&clueRepeat != 0 || f.kind != "" && f.kind != "exporter"; repeats && found.Call != Read {
		found.Unrelated = found.Unrelated || found.Message == e.lastMessage
	} else {
		e.lastMessage = found.Message
	}
}

func (f *facts) otherSignal() bool { return f.signal != "" && f.signal != "metrics" }

// callOf goes by the reply's own words first, and then by the text around it.
func callOf(part *reply.Part, own, around clues) Call {
	if part.Rule == rule.ListFilter || part.Rule == rule.ListInterval {
		return Read
	}
	// A write that creates a descriptor names its fields too, but says "When creating metric".
	ofDescriptor := part.Rule == rule.DescriptorInvalid ||
		hasAnyPrefix(part.Reason, "Field metricDescriptor.", "Field labels[") && !strings.Contains(part.Reason, "When creating metric")
	for _, c := range []clues{own, around} {
		switch {
		case c&clueWrite != 0:
			return Write
		case c&clueRead != 0:
			return Read
		case c&clueDescriptor != 0, ofDescriptor && around&clueWrite == 0:
			return Descriptor
		}
	}
	return Write
}

// shareBatch divides a dropped batch among the replies to its requests.
func shareBatch(all []Found, dropped int) {
	requests := (dropped + maxSeries - 1) / maxSeries
	for i := range all {
		found := &all[i]
		found.Dropped = (dropped + len(all) - 1 - i) / len(all)
		// Google's exporters split a batch, and report only the requests that failed.
		// A fault of the caller fails them all.
		found.whole = found.whole || len(all) >= requests || isOTLPExporter(found.Exporter) ||
			found.Parts[0].Rule.Rule().Blame == rule.TheCaller
	}
}

// exporterType returns the type in a Collector's component id, such as otlp in otlp/backup.
func exporterType(id string) string {
	kind, _, _ := strings.Cut(id, "/")
	return kind
}

func isGoogleExporter(id string) bool {
	kind := exporterType(id)
	return kind == "googlecloud" || kind == "googlemanagedprometheus" || kind == "stackdriver"
}

func isOTLPExporter(id string) bool { return strings.HasPrefix(id, "otlp") }

// mayReachGoogle is true of any OTLP exporter, because a log does not show its endpoint.
func mayReachGoogle(id string) bool { return isGoogleExporter(id) || isOTLPExporter(id) }
