package batch

import (
	"encoding/binary"
	"encoding/hex"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/series"
)

// Key identifies a series. It is a 128-bit hash of the project, the metric type, the
// resource type and both sets of labels, and is the same in every process and in
// every release.
//
// A series must have one writer. To spread series over several, use the key as a
// Kafka record key or a Pub/Sub ordering key, or call [Key.Partition].
type Key [16]byte

// KeyOf returns the key of ts in a request of the given name, "projects/ID". It is
// the same whether the resource states that project or leaves it out. A project's number
// cannot be matched with its id, so always name a project in the same way.
func KeyOf(name string, ts *monitoringpb.TimeSeries) Key {
	project, _ := series.Project(name)
	hash := series.KeyOf(project, ts)
	var k Key
	binary.BigEndian.PutUint64(k[:8], hash.Hi)
	binary.BigEndian.PutUint64(k[8:], hash.Lo)
	return k
}

// Partition returns which of n writers owns the series, from 0. It panics if n is
// not positive.
func (k Key) Partition(n int) int {
	if n <= 0 {
		panic("batch: Partition needs at least one partition")
	}
	return int(binary.BigEndian.Uint64(k[8:]) % uint64(n))
}

// String returns the key as 32 hexadecimal digits.
func (k Key) String() string { return hex.EncodeToString(k[:]) }
