package check

import "time"

// Settings say how much of a project a History sees, and so what it may conclude. With
// the zero value it sees every write, and leaves descriptor-rate unchecked.
type Settings struct {
	// UnlistedMetrics says that a metric may exist although the history has no
	// descriptor for it. An unset kind is then not taken for GAUGE, descriptor-quota and
	// descriptor-rate are not checked, and old descriptors make room for new ones.
	UnlistedMetrics bool

	// OneClient says that the history sees only what one client writes, timed by that
	// host's clock. It implies UnlistedMetrics. The history's counts then refuse
	// nothing, and a step of the clock does not make it forget.
	OneClient bool

	// DescriptorTTL, if positive, is how long a descriptor learned from writes is
	// trusted. It needs OneClient.
	DescriptorTTL time.Duration

	// DescriptorRate says by which time new descriptors are counted.
	DescriptorRate RateBasis
}

// RateBasis is the time by which descriptor-rate is measured.
type RateBasis int

// The bases.
const (
	RateUnchecked RateBasis = iota
	RateByArrival
	RateByEndTime
)

// Trusted is how long a sender refuses points on what the service has said of their metric.
// Someone may delete a descriptor at any time, in order to change it.
const Trusted = 30 * time.Second

// The settings of each user of a History.
var (
	// Live is for requests as they arrive. The history stands for the service.
	Live = Settings{DescriptorRate: RateByArrival}
	// Replay is for a file of requests, whose times of arrival are not known.
	Replay = Settings{DescriptorRate: RateByEndTime}
	// Planned is for points that are yet to be sent, at a pace that the sender chooses.
	Planned = Settings{}
	// Observed is for the requests that one client sends, whatever the replies.
	Observed = Settings{OneClient: true}
	// Confirmed is for the points that the service took from one client.
	Confirmed = Settings{OneClient: true, DescriptorTTL: Trusted}
)
