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
// Kafka record key or a Pub/Sub ordering key, or call [Key.Shard].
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

// Shard returns which of n writers owns the series, from 0. It panics if n is not
// positive. The result is the same in every process and in every release.
//
// When n grows by one, only the series that go to the new writer move: about 1 in n+1.
// Shard is the jump consistent hash of Lamping and Veach, applied to the key's first
// eight bytes as a big-endian number.
func (k Key) Shard(n int) int {
	if n <= 0 {
		panic("batch: Shard needs at least one shard")
	}
	// The key seeds a generator. Each draw gives the next shard to which the series would
	// move as shards are added, and the last one below n owns it.
	state, shard := binary.BigEndian.Uint64(k[:8]), 0
	for {
		state = state*2862933555777941757 + 1
		next := float64(shard+1) * (1 << 31 / float64(state>>33+1))
		if next >= float64(n) {
			return shard
		}
		shard = int(next)
	}
}

// String returns the key as 32 hexadecimal digits.
func (k Key) String() string { return hex.EncodeToString(k[:]) }
