package rule

import "google.golang.org/grpc/codes"

// timeRules are about a point's interval.
var timeRules = []Rule{
	{
		ID:      GaugeInterval,
		Summary: "A gauge's start differs from its end",
		Cause:   "A GAUGE point measures one instant.",
		Fix:     "Leave the start time out. If the metric is a counter, set `metric_kind` to CUMULATIVE.",
		Repair:  "Sets the start to the end.",
		Source:  guideAndSeen, Code: codes.InvalidArgument, Blame: ThePoint,
	},
	{
		ID:      IntervalEmpty,
		Summary: "The start is not before the end",
		Cause:   "A CUMULATIVE or DELTA point covers a span of time, kept to the microsecond. A missing start equals the end.",
		Fix:     "Set the start to when counting began, at least 1 ms before the end.",
		Repair:  "Moves the end of an empty cumulative interval to 1 ms after its start. In the commands, takes such a first point as a baseline, and measures later points from it.",
		Source:  guideAndSeen, Code: codes.InvalidArgument, Blame: ThePoint,
	},
	{
		ID:      PointFuture,
		Summary: "The point is in the future",
		Cause:   "The end time may be 5 minutes ahead of the service's clock.",
		Fix:     "Synchronize the clock, and check the timestamp's unit and time zone.",
		Source:  guideAndSeen, Code: codes.InvalidArgument, Blame: ThePoint,
	},
	{
		ID:      PointPast,
		Summary: "The point is too old",
		Cause:   "The end time may be 24 hours behind the service's clock.",
		Fix:     "Write points within 24 hours, and check the timestamp's unit.",
		Lenient: "An age of up to 25 h 10 s.",
		Source:  guideAndSeen, Code: codes.InvalidArgument, Blame: ThePoint,
	},
	{
		ID:      PointOrder,
		Summary: "The point is not after the series' last one",
		Cause:   "Points were sent out of order or twice, or two processes write the same series.",
		Fix:     "Send each series oldest first, from one writer. Give each replica its own resource labels.",
		Lenient: "The last point sent again unchanged.",
		Source:  guideAndSeen, Code: codes.InvalidArgument, Blame: ThePoint,
	},
	{
		ID:      StartOrder,
		Summary: "A cumulative's start moved back",
		Cause:   "Two processes that started at different times write the same series, or a start time was not kept.",
		Fix:     "Give each replica its own resource labels, and keep the start fixed until the counter resets.",
		Source:  seen, Code: codes.InvalidArgument, Blame: ThePoint,
	},
	{
		ID:      SamplingPeriod,
		Summary: "The point is too soon after the series' last one",
		Cause:   "End times must be 5 seconds apart, or more for some built-in metrics. Arrival time plays no part, so sending the same point later does not help.",
		Fix:     "Sample at most once in 5 seconds, from one writer. Mind the last flush at shutdown.",
		Lenient: "A gap of 2.5 s or more.",
		Repair:  "Keeps a series' final point, with its end moved to 5 s after the last.",
		Source:  guideAndSeen, Code: codes.FailedPrecondition, Blame: ThePoint,
	},
	{
		ID:      IntervalOverlap,
		Summary: "A new start lies inside the last interval",
		Cause:   "The service takes the point and silently erases the one before it.",
		Fix:     "After a reset, start at least 1 ms after the last point's end.",
		Source:  seen, Code: codes.InvalidArgument, Blame: ThePoint, Advisory: true,
	},
}

// distributionRules are about a DISTRIBUTION value.
var distributionRules = []Rule{
	{
		ID:      BucketOptions,
		Summary: "The bucket options are missing or malformed",
		Cause:   "A distribution needs linear, exponential or explicit buckets, with at least one bound, and bounds that rise.",
		Fix:     "Set bucket options with a positive width or scale, a growth factor above 1, or rising bounds.",
		Repair:  "Gives a histogram with no bound one bound, with all samples in the bucket that holds the mean.",
		Source:  guideAndSeen, Code: codes.InvalidArgument, Blame: ThePoint,
	},
	{
		ID:      BucketLimit,
		Summary: "The distribution has too many buckets",
		Cause:   "A distribution may have 200 buckets, underflow and overflow included.",
		Fix:     "Use fewer, wider buckets.",
		Lenient: "More than 200, unless the finite buckets and the counts sent both exceed 200.",
		Repair:  "Merges neighbouring buckets until they fit.",
		Source:  guideAndSeen, Code: codes.InvalidArgument, Blame: ThePoint,
	},
	{
		ID:      BucketSum,
		Summary: "The bucket counts do not add up to the count",
		Cause:   "The count and the buckets were read at different moments, or the buckets are running totals.",
		Fix:     "Set `count` to the sum of `bucket_counts`, each of which counts one bucket alone.",
		Repair:  "Sets the count to the sum of the buckets.",
		Source:  guideAndSeen, Code: codes.InvalidArgument, Blame: ThePoint,
	},
	{
		ID:      BucketCounts,
		Summary: "The bucket counts do not fit the buckets",
		Cause:   "A count is negative, or there are more counts than buckets.",
		Fix:     "Send at most one count for each bucket, and none below zero.",
		Repair:  "Drops the counts past the last bucket, if they are all 0.",
		Source:  seen, Code: codes.InvalidArgument, Blame: ThePoint,
	},
	{
		ID:      DistributionStats,
		Summary: "The count, mean or deviation is impossible",
		Cause:   "The count is negative, the mean is not finite, or an empty distribution has a mean or a deviation.",
		Fix:     "Send a finite mean, and zero for the mean and the deviation when the count is zero.",
		Repair:  "Sets the mean and the deviation to 0, if there are no samples.",
		Source:  seen, Code: codes.InvalidArgument, Blame: ThePoint,
	},
	{
		ID:      ExemplarOrder,
		Summary: "The exemplars are not ordered by value",
		Cause:   "They are often left in the order of their times.",
		Fix:     "Sort the exemplars by value.",
		Repair:  "Sorts the exemplars by value.",
		Source:  seen, Code: codes.InvalidArgument, Blame: ThePoint,
	},
	{
		ID:      ExemplarAttachments,
		Summary: "An exemplar has two attachments of one type",
		Cause:   "An exemplar may have one attachment of each message type, such as one span context.",
		Fix:     "Keep one attachment of each type.",
		Source:  reference, Code: codes.InvalidArgument, Blame: ThePoint,
	},
	{
		ID:      DistributionRange,
		Summary: "The distribution has a range",
		Cause:   "The service ignores `range`, and once refused it.",
		Fix:     "Leave `range` out.",
		Repair:  "Drops the range.",
		Source:  referenceAndSeen, Code: codes.InvalidArgument, Blame: ThePoint, Advisory: true,
	},
}
