package payload

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/tsgate/tsgate/internal/payload/record"
)

// record reads the member that tsgate adds to the requests that it saves.
func (r *jsonReader) record(key place) bool {
	d, chunk := &r.dec, r.out.chunk
	r.startField("tsgate")
	origin, version := d.origin()
	switch {
	case d.flaw != nil:
	case version > recordVersion:
		r.out.fault(key, "tsgate.version", fmt.Sprintf(
			"this record has version %d, and this release reads up to version %d; upgrade tsgate", version, recordVersion))
	case chunk.First:
		chunk.Service = chunk.Service || origin.Service
		if !origin.Received.IsZero() {
			chunk.Origin = &origin
		}
	case origin.Service || !origin.Received.IsZero():
		r.out.fault(key, "tsgate", `"tsgate" must come before the series`)
	}
	return r.finishValue("tsgate")
}

func (d *decoder) origin() (origin record.Origin, version int64) {
	for d.open('{', "an object"); d.more(); {
		switch key := string(bare(d.raw())); {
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
			if d.skip(); d.flaw != nil {
				break
			}
			start = nextToken(d.text(), start)
			if json.Unmarshal(d.text()[start:d.offset()], &origin.Descriptors) != nil {
				d.mismatch(start, "the descriptors that the emulator records", "something else")
			}
		default:
			d.skip()
		}
	}
	return origin, version
}
