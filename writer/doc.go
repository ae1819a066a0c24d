// Package writer delivers points to Cloud Monitoring over gRPC. It loses none that
// could be saved, and accounts for every one.
//
// A [Writer] takes requests of any size, and checks, orders, batches, paces and
// retries their points in the background. A [Guard] does the same inside the calls
// of an exporter that already exists, as a client option.
//
// A Writer gives these guarantees. A Guard gives the first eight, within each call's deadline:
//
//  1. Every point ends in exactly one [State], and none is called written or rejected
//     on a guess.
//  2. A point that is known to be refused is not sent. One bad series or project never
//     costs a good one.
//  3. A series has one point in flight, oldest first. A retry keeps its place, and
//     holds up no other series. A Guard's point waits at most a second for another
//     call's reply.
//  4. Only what can succeed is retried, with backoff; see [Retry].
//  5. Of a partial failure, only the series that can succeed are sent again.
//  6. After a call that may have stored a point, that point is sent again unchanged,
//     and can end only as written, unknown or spooled.
//  7. Memory, concurrency and retries are bounded.
//  8. The caller's messages are never changed, nor is data except by [Config.Repair].
//  9. A point in the spool ends only for a fault of its own, or when a limit in [Retry]
//     is spent. The host's clock alone never ends a point.
//
// A series must have one writer: two that share one will break its order.
package writer
