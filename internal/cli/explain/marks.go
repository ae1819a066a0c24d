package explain

import (
	"strconv"
	"sync"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/reply/phrase"
)

// marks is the set of the kinds of phrase that a text holds. One pass over a line
// finds them all, and most lines of a log need no other.
type marks uint8

const (
	markWrapper marks = 1 << iota // what a client library prints before a message
	markOwn                       // words that only the service uses
	markVague                     // words of an error that any program may print
	markCode                      // a code, which a message field may follow
	markTopic                     // the text is about metrics
	markTrail                     // the line goes on from an earlier one, as a stack trace does
	markChain                     // Python is about to print the exception that the last one caused
	markLoss                      // a loss that may come with no reply

	markMessage = markWrapper | markOwn | markVague
)

func (m marks) has(some marks) bool { return m&some != 0 }

// mayHoldReply is the quick test that most lines of a log fail.
func (m marks) mayHoldReply() bool { return m.has(markMessage | markCode) }

var markSet = sync.OnceValue(func() *phrase.Set[marks] {
	all := map[string]marks{}
	add := func(m marks, phrases ...string) {
		for _, text := range phrases {
			all[text] |= m
		}
	}
	for text, own := range reply.Phrases() {
		if own {
			add(markOwn, text)
		} else {
			add(markVague, text)
		}
	}
	add(markOwn, `"error_message":`)
	add(markCode, `code"`, `code\`, "statuscode.")
	add(markTopic, "monitoring", "metric", "timeseries", "time series", "stackdriver", "googlecloud", "prometheus")
	add(markLoss, queueFull, oldQueueFull, exportFailed, writerLoss, relayLoss, summaryType)
	// These may follow a prefix that the logger gives every line.
	add(markTrail, "Caused by: ", "error details: name", "_point_count", "\tat ", `\tat `, "#011at ", "  at ", "\t... ", "  ... ", "#011... ")
	add(markChain, "was the direct cause of", "During handling of the above")
	for text := range wrapperGates() {
		add(markWrapper, text)
	}
	return phrase.NewSet(all)
})

func marksOf(text string) (m marks) {
	for match := range markSet().All(text) {
		// A line with a reply of its own may also hold that reply's trail, or a long one of other causes.
		if m.has(markMessage) || match.Start > trailWithin {
			match.Value &^= markTrail
		}
		m |= match.Value
	}
	return m
}

// trailWithin bounds the prefix that a logger gives each line of a stack trace.
const trailWithin = 200

// holds reports whether text has any of the marks. It stops at the first.
func holds(text string, some marks) bool {
	for match := range markSet().All(text) {
		if match.Value.has(some) {
			return true
		}
	}
	return false
}

// wrapperGates maps each phrase that shows a wrapper to the wrapper.
func wrapperGates() map[string]*wrapper {
	all := map[string]*wrapper{}
	for i := range wrappers {
		for _, gate := range wrappers[i].gates {
			all[gate] = &wrappers[i]
		}
	}
	return all
}

func nodeGates() []string {
	var gates []string
	for c := codes.Canceled; c <= codes.Unauthenticated; c++ {
		gates = append(gates, strconv.Itoa(int(c))+" "+codeName(c)+": ")
	}
	return gates
}
