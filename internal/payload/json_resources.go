package payload

import (
	"bytes"

	"github.com/zeebo/xxh3"
	"google.golang.org/genproto/googleapis/api/monitoredres"
)

// longestSharedResource bounds the text of a resource that is remembered.
const longestSharedResource = 1024

// A resourceCache holds resources by their text. A file repeats one for every
// series of a pod or task, and it is a third of the tokens of a series. The
// size is fixed: a newcomer takes its slot.
type resourceCache [4096]cachedResource

type cachedResource struct {
	text  []byte // a whole object, so any input that starts with it holds the same one
	value *monitoredres.MonitoredResource
}

// slot picks by the text up to the first closing brace, which needs no parsing to find.
func (c *resourceCache) slot(text []byte) *cachedResource {
	head, _, _ := bytes.Cut(text[:min(len(text), longestSharedResource)], []byte{'}'})
	return &c[xxh3.Hash(head)%uint64(len(c))]
}

// resource returns the message of an earlier series, if that one spelled it the same.
func (d *decoder) resource() *monitoredres.MonitoredResource {
	start := d.nextOffset()
	slot := d.resources.slot(d.text()[start:])
	if slot.value != nil && bytes.HasPrefix(d.text()[start:], slot.text) {
		d.raw()
		return slot.value
	}
	r := &monitoredres.MonitoredResource{}
	r.Type, r.Labels = d.typeAndLabels(resourceShape)
	if d.flaw == nil && d.offset()-start <= longestSharedResource {
		*slot = cachedResource{append(slot.text[:0], d.text()[start:d.offset()]...), r}
	}
	return r
}
