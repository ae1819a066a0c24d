package json

import (
	"fmt"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
	"github.com/tsgate/tsgate/internal/payload/record"
)

// recordVersion is the newest layout of the "tsgate" member that this release reads.
const recordVersion = 2

// record reads the member that tsgate adds to the requests that it saves.
func (r *reader) record(key input.Place) bool {
	d, current := &r.dec, r.out.Current()
	r.startField("tsgate")
	origin, version := d.origin()
	switch {
	case d.err != nil:
	case version > recordVersion:
		r.out.Fault(key, "tsgate.version", fmt.Sprintf(
			"this record has version %d, and this release reads up to version %d; upgrade tsgate", version, recordVersion))
	case current.First:
		current.Service = current.Service || origin.Service
		if !origin.Received.IsZero() {
			current.Origin = &origin
		}
	case origin.Service || !origin.Received.IsZero():
		r.out.Fault(key, "tsgate", `"tsgate" must come before the series`)
	}
	return r.finishValue("tsgate")
}

func (d *decoder) origin() (origin record.Origin, version int64) {
	for d.open('{', "an object"); d.more(); {
		switch key := string(jsonlex.Bare(d.raw())); {
		case version > recordVersion: // whose members may mean anything
			d.skip()
		case key == "version":
			version = d.int64()
		case key == "service":
			origin.Service = d.bool()
		case key == "received":
			origin.Received = d.timestamp().AsTime()
		case key == "reset":
			origin.Reset = d.bool()
		case key == "descriptors":
			start := d.offset()
			if d.skip(); d.err != nil {
				break
			}
			start = jsonlex.NextToken(d.text(), start)
			if jsonv2.Unmarshal(d.text()[start:d.offset()], &origin.Descriptors) != nil {
				d.mismatch(start, "the descriptors that the emulator records", "something else")
			}
		default:
			d.skip()
		}
	}
	return origin, version
}
